package bench;

import java.util.concurrent.Callable;
import java.util.concurrent.CompletionStage;

/** One client of a lock library. */
interface Library {
  /** One caller's handle on one lock, which it takes and releases in turn. */
  interface Handle {
    void lock(boolean shared) throws InterruptedException;

    void unlock();

    CompletionStage<?> lockAsync(boolean shared);

    CompletionStage<?> unlockAsync();
  }

  Handle handle(String name, int caller);

  /** Called now and then while the last waiters for a lock are overdue. */
  default void wakeWaiters(String name) {}

  byte[] getOrLoad(String key, Callable<byte[]> loader) throws Exception;

  void close();
}
