package lockbroker;

import java.time.Duration;
import java.util.concurrent.TimeUnit;

/**
 * A fair semaphore across the fleet. Permits belong to the client that acquired them: any of its
 * threads may release them, and they come back by themselves if its process dies.
 */
public interface BrokerSemaphore {
  /**
   * States how many permits exist, unless this client has already been told. Every process must
   * state it; where they disagree, the smallest number among the holders applies.
   *
   * @return whether this call set it
   */
  boolean trySetPermits(int permits);

  default void acquire() throws InterruptedException {
    acquire(1);
  }

  /** Waits for this many permits, and takes them all at once. */
  void acquire(int permits) throws InterruptedException;

  default boolean tryAcquire() {
    return tryAcquire(1);
  }

  /** Takes the permits if they are free and nobody is queued. */
  boolean tryAcquire(int permits);

  default boolean tryAcquire(long wait, TimeUnit unit) throws InterruptedException {
    return tryAcquire(1, wait, unit);
  }

  default boolean tryAcquire(int permits, long wait, TimeUnit unit) throws InterruptedException {
    return tryAcquire(permits, Duration.ofNanos(unit.toNanos(wait)));
  }

  default boolean tryAcquire(Duration wait) throws InterruptedException {
    return tryAcquire(1, wait);
  }

  /** Like {@link #acquire(int)}, but returns false once the wait is over. */
  boolean tryAcquire(int permits, Duration wait) throws InterruptedException;

  default void release() {
    release(1);
  }

  /**
   * Gives permits back. Those that were acquired in one call become free together, once all of
   * them have been given back.
   *
   * @throws IllegalStateException if this client holds fewer
   * @throws LockLostException if they had been lost
   */
  void release(int permits);

  /** How many permits nobody holds at this moment. */
  int availablePermits();
}
