package lockbroker;

import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;

/**
 * A fair lock that a thread owns and may re-enter, through any object that the same client makes
 * for the name. Any method that asks the broker may throw {@link LockbrokerException}. One that
 * locks throws {@link LockLostException} rather than re-enter a hold that was lost unnoticed.
 *
 * <p>The broker renews the lock until it is unlocked, unless a positive lease is given. Such a
 * fixed lease ends by itself, need not be unlocked, and outlives the client and its process.
 */
public interface BrokerLock extends Lock {
  /** The name of the lock; of a multi-lock, the first in sorted order. */
  String getName();

  /** The same lock, taken {@linkplain LockOptions#sticky() sticky} or not, as said here. */
  BrokerLock sticky(boolean sticky);

  /** Like {@link #lock()}, for a fixed lease. With -1 the broker renews the lock instead. */
  void lock(long lease, TimeUnit unit);

  /** Like {@link #lockInterruptibly()}, for a fixed lease or -1. */
  void lockInterruptibly(long lease, TimeUnit unit) throws InterruptedException;

  /** Like {@link #tryLock(long, TimeUnit)}, for a fixed lease or -1. */
  boolean tryLock(long wait, long lease, TimeUnit unit) throws InterruptedException;

  /**
   * Undoes one lock call; the last one frees the lock.
   *
   * @throws IllegalMonitorStateException if this thread has no lock call to undo, as after its
   *     fixed lease has run out
   * @throws LockLostException from the last one, if the hold had been lost
   */
  @Override
  void unlock();

  /**
   * Whether this thread holds the lock, validly. Seeing a loss here lets go of the hold, so that
   * {@code if (lock.isHeldByCurrentThread()) lock.unlock();} leaks nothing.
   */
  boolean isHeldByCurrentThread();

  /** How many lock calls this thread has yet to undo. The end of a fixed lease undoes them all. */
  int getHoldCount();

  /**
   * This thread's hold, for its fence and its loss. End it with {@link #unlock}. Re-entering a
   * fixed lease for longer replaces the hold.
   */
  Hold hold();

  /** Whether anyone, anywhere, holds the lock in this mode; for a multi-lock, any of its names. */
  boolean isLocked();

  /**
   * The milliseconds for which the lock is held if nobody renews or unlocks it: -2 if it is not
   * locked, and -1 if its key is that of another lock client, such as Redisson.
   */
  long remainTimeToLive();

  /**
   * Evicts whoever holds the lock in this mode, though they may still be working. Beyond loopback
   * the client needs the broker's admin token. Another lock client's key is left alone.
   *
   * @return whether anyone was evicted
   */
  boolean forceUnlock();
}
