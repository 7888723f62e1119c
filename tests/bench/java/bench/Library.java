package bench;

import java.util.concurrent.Callable;
import java.util.concurrent.CompletionStage;

/** One client of a lock library. */
interface Library {
  /** One caller's handle on one lock, which it takes and releases in turn. */
  interface Handle {
    void lock(boolean shared) throws InterruptedException;

    void unlock();

    default CompletionStage<?> lockAsync(boolean shared) {
      throw new UnsupportedOperationException("this library only blocks");
    }

    default CompletionStage<?> unlockAsync() {
      throw new UnsupportedOperationException("this library only blocks");
    }
  }

  Handle handle(Job job, String name, int caller);

  /** Whether an unlock that its caller did not wait for is still unanswered. */
  default boolean isUnlocking() {
    return false;
  }

  /** Called now and then while the last waiters for a lock are overdue. */
  default void wakeWaiters(String name) {}

  byte[] getOrLoad(String key, Callable<byte[]> loader) throws Exception;

  /** Leaves the key as it is just after this value has expired. For most, that is missing. */
  default void expire(String key, byte[] value) throws InterruptedException {}

  /** As getOrLoad, but an expired value will do while it is reloaded, if the library keeps any. */
  default byte[] getStaleOrLoad(String key, Callable<byte[]> loader) throws Exception {
    return getOrLoad(key, loader);
  }

  void close();
}
