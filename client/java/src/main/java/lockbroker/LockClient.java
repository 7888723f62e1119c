package lockbroker;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import lockbroker.v1.BrokerGrpc;

/**
 * Distributed locks through a lockbroker daemon, all on one stream. Share one among all threads.
 *
 * <pre>{@code
 * try (Hold hold = client.lock("lock:inventory:item_5001")) {
 *   deduct(hold.fence());
 * }
 * }</pre>
 *
 * <p>Refusals are {@link LockbrokerException}s. Callbacks on the futures may block.
 */
public interface LockClient extends AutoCloseable {
  /** A client set up by LOCKBROKER_ADDRESS, _TOKEN, _CA, _CERT and _KEY. */
  static LockClient create() {
    return builder().build();
  }

  static ClientBuilder builder() {
    return new ClientBuilder();
  }

  /** Queues for an exclusive lock until it is granted or the thread is interrupted. */
  default Hold lock(String name) throws InterruptedException {
    return lock(name, LockOptions.defaults());
  }

  /**
   * Queues for a lock. The wait outlasts a broker that is absent or restarting.
   *
   * @throws LockBusyException if the wait ran out
   */
  Hold lock(String name, LockOptions options) throws InterruptedException;

  default CompletableFuture<Hold> lockAsync(String name) {
    return lockAsync(name, LockOptions.defaults());
  }

  /**
   * Queues for a lock without blocking. Cancelling this very future, or timing it out, leaves the
   * queue and releases a grant that was on its way. If cancel returns false, the hold is yours.
   */
  CompletableFuture<Hold> lockAsync(String name, LockOptions options);

  /** The exclusive lock of this name, owned by threads and re-entrant. */
  BrokerLock getLock(String name);

  /** The same lock as {@link #getLock}, but never sticky: it is granted in arrival order. */
  default BrokerLock getFairLock(String name) {
    return getLock(name).sticky(false);
  }

  /** Its write lock is the one that {@link #getLock} gives. */
  BrokerReadWriteLock getReadWriteLock(String name);

  /**
   * One lock that takes all of these or none. Their order does not matter.
   *
   * @param locks locks of this client: all exclusive, or all read locks
   */
  BrokerLock getMultiLock(BrokerLock... locks);

  /** A semaphore whose size the client remembers from {@link BrokerSemaphore#trySetPermits}. */
  BrokerSemaphore getSemaphore(String name);

  /** A semaphore of this many permits. The client remembers nothing of it while it holds none. */
  BrokerSemaphore getSemaphore(String name, int permits);

  /** Waits to become the leader of {@code name}, shown as {@code label}. Closing resigns. */
  default Hold campaign(String name, String label) throws InterruptedException {
    return lock(name, LockOptions.defaults().label(label).sticky(false));
  }

  /**
   * Tells the listener, on a thread of its own, who leads now and at each change. It is silent
   * while the broker is away. Cancel the future to stop; it fails if the watch is refused.
   */
  CompletableFuture<Void> observe(String name, Consumer<Optional<Leader>> listener);

  default <E extends Exception> Optional<byte[]> getOrLoad(String key, Loader<E> loader)
      throws E, InterruptedException {
    return getOrLoad(key, LoadOptions.defaults(), loader);
  }

  /**
   * Returns the value cached at {@code key}. If there is none, one caller among all clients runs
   * its loader, on its own thread, while the others wait for the result. A loaded value is
   * returned even if it cannot be stored. What a loader throws reaches its caller, unless a stale
   * value can be served, and one waiter loads instead.
   *
   * @throws LoadFailedException if this caller waited, and that second loader failed too
   */
  <E extends Exception> Optional<byte[]> getOrLoad(
      String key, LoadOptions options, Loader<E> loader) throws E, InterruptedException;

  /** Like {@link #getOrLoad}, with a loader that says how long to keep its value, if at all. */
  <E extends Exception> Optional<byte[]> getOrCompute(
      String key, LoadOptions options, Loaded.Source<E> loader) throws E, InterruptedException;

  /** What is cached and fresh at {@code key}. It neither loads nor waits for a load. */
  Optional<CacheEntry> get(String key) throws InterruptedException;

  default boolean put(String key, byte[] value) throws InterruptedException {
    return put(key, value, PutOptions.defaults());
  }

  /**
   * Stores a value, and keeps a load that is under way from storing its own.
   *
   * @return whether it was stored
   */
  boolean put(String key, byte[] value, PutOptions options) throws InterruptedException;

  /** Drops a cached value, and keeps a load that is under way from storing its own. */
  void invalidate(String key) throws InterruptedException;

  /**
   * Invalidates every string whose key starts with {@code prefix}, which is plain text and must
   * not be empty.
   *
   * @return how many values were dropped
   */
  long clear(String prefix) throws InterruptedException;

  /** Who holds the lock and who waits for it. */
  LockInfo inspect(String name);

  /**
   * Asks the broker how it is.
   *
   * @throws BrokerUnavailableException if it gives no answer within the wait
   */
  BrokerInfo status(Duration wait);

  /** The generated stub on this client's connection. */
  BrokerGrpc.BrokerBlockingStub broker();

  /** Releases every hold but those with a fixed lease, and fails every pending call. */
  @Override
  void close();
}
