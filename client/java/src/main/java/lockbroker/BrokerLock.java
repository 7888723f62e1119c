package lockbroker;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;
import lockbroker.v1.LockMode;

/**
 * A lock that a thread owns and may re-enter. All objects that one client makes for one name and
 * mode are the same lock. Any method that locks may throw {@link LockbrokerException}, and throws
 * {@link LockLostException} rather than re-enter a hold that was lost unnoticed.
 */
public final class BrokerLock implements Lock {
  /** What one thread holds. Its key lets it take the read lock under its own write lock. */
  static final class Owner {
    private final String reentryKey = UUID.randomUUID().toString();
    private final Map<String, Entry> exclusive = new HashMap<>();
    private final Map<String, Entry> shared = new HashMap<>();
  }

  private static final class Entry {
    private final Hold hold;
    private int count = 1;
    /** The thread has been told of the loss, and may never unlock. */
    private boolean disowned;

    Entry(Hold hold) {
      this.hold = hold;
    }
  }

  private final Session session;
  private final ThreadLocal<Owner> owner;
  private final String name;
  private final LockOptions options;

  BrokerLock(Session session, ThreadLocal<Owner> owner, String name, LockOptions options) {
    this.session = session;
    this.owner = owner;
    this.name = name;
    this.options = options;
  }

  @Override
  public void lock() {
    if (!reenter()) {
      enter(Session.join(ask(-1).asked));
    }
  }

  @Override
  public void lockInterruptibly() throws InterruptedException {
    LockClient.checkInterrupt();
    if (!reenter()) {
      enter(session.await(ask(-1)));
    }
  }

  @Override
  public boolean tryLock() {
    try {
      return reenter() || enter(Session.join(ask(0).asked));
    } catch (LockBusyException e) {
      return false;
    }
  }

  @Override
  public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
    LockClient.checkInterrupt();
    int waitMs = LockOptions.millis(Duration.ofNanos(unit.toNanos(time)));
    try {
      return reenter() || enter(session.await(ask(waitMs)));
    } catch (LockBusyException e) {
      return false;
    }
  }

  /**
   * Undoes one lock call; the last one closes the hold, lost or not.
   *
   * @throws IllegalMonitorStateException if this thread has no lock call to undo
   * @throws LockLostException from the last one, if the hold had been lost
   */
  @Override
  public void unlock() {
    Entry entry = ownEntry();
    if (--entry.count == 0) {
      entries().remove(name);
      entry.hold.close();
    }
  }

  /**
   * Whether this thread holds the lock, validly. It asks no broker. Seeing a loss here lets go of
   * the hold, so that {@code if (lock.isHeldByCurrentThread()) lock.unlock();} leaks nothing.
   */
  public boolean isHeldByCurrentThread() {
    Entry entry = entries().get(name);
    if (entry != null && !entry.hold.isValid()) {
      entry.disowned = true;
      entry.hold.releaseAsync();
    }
    return entry != null && !entry.disowned;
  }

  /** How many unlock calls this thread owes, whether or not the hold has been lost. */
  public int getHoldCount() {
    Entry entry = entries().get(name);
    return entry == null ? 0 : entry.count;
  }

  /** This thread's hold, for its fence and its loss. End it with {@link #unlock}. */
  public Hold hold() {
    return ownEntry().hold;
  }

  @Override
  public Condition newCondition() {
    throw new UnsupportedOperationException("a distributed lock has no conditions");
  }

  private Call ask(int waitMs) {
    return session.acquire(options.request.toBuilder()
        .setName(name).setWaitMs(waitMs).setReentryKey(owner.get().reentryKey), Session.DIRECT);
  }

  private boolean enter(Hold hold) {
    entries().put(name, new Entry(hold));
    return true;
  }

  private boolean reenter() {
    Entry entry = entries().get(name);
    if (entry == null || entry.disowned) {
      return false;
    }
    if (!entry.hold.isValid()) {
      throw new LockLostException("cannot re-enter " + name + ": its hold has ended");
    }
    entry.count++;
    return true;
  }

  private Entry ownEntry() {
    Entry entry = entries().get(name);
    if (entry == null) {
      throw new IllegalMonitorStateException("this thread has not locked " + name);
    }
    return entry;
  }

  private Map<String, Entry> entries() {
    return options.request.getMode() == LockMode.LOCK_MODE_SHARED
        ? owner.get().shared : owner.get().exclusive;
  }
}
