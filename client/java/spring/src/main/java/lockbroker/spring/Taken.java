package lockbroker.spring;

import lockbroker.Hold;
import lockbroker.LockLostException;

/** The lock that one call of a {@link WithLock} method took. Closing it reports a loss. */
record Taken(String name, Hold hold, Runnable release) implements AutoCloseable {
  /** Throws unless it is safe to act on the lock now. */
  void verify() {
    if (!hold.isValid()) {
      LockLostException loss = hold.lost().getNow(null);
      throw new LockLostException(
          loss == null ? "lost " + name + ": it was not renewed in time" : loss.getMessage());
    }
  }

  @Override
  public void close() {
    release.run();
  }
}
