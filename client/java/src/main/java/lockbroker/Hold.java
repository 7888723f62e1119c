package lockbroker;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** A granted lock, which the broker renews until it is released. Any thread may use it. */
public interface Hold extends AutoCloseable {
  /** Above that of every earlier holder. Send it with each write that the lock guards. */
  long fence();

  /** The fence of any of the hold's names. */
  long fence(String name);

  /**
   * Whether it is safe to act on the lock now. It reads the clock, so it is false after a long
   * pause; it turns true again if the broker confirms that the hold was never interrupted.
   */
  boolean isValid();

  /** Completes with the cause if the hold is lost before it is released, and otherwise never. */
  CompletableFuture<LockLostException> lost();

  /**
   * Releases the hold and waits for the broker to confirm it, even if interrupted. Repeating it is
   * harmless.
   *
   * @throws LockLostException if the hold had been lost
   */
  @Override
  void close();

  /** Like {@link #close}, but keeps others out for a while, so that a job is not run twice. */
  void releaseAndKeep(Duration keep);

  /** Like {@link #close}, without blocking. Cancelling the future does not stop the release. */
  CompletableFuture<Void> releaseAsync();

  /** Like {@link #releaseAndKeep}, without blocking. */
  CompletableFuture<Void> releaseAndKeepAsync(Duration keep);
}
