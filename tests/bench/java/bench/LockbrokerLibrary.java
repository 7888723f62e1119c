package bench;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.locks.Lock;
import lockbroker.Hold;
import lockbroker.LoadOptions;
import lockbroker.LockClient;
import lockbroker.LockOptions;
import lockbroker.PutOptions;

/** Our client, with its default settings. */
final class LockbrokerLibrary implements Library {
  private static final LockOptions EXCLUSIVE = LockOptions.defaults();
  private static final LockOptions SHARED = EXCLUSIVE.shared();
  private static final Duration STALE_WINDOW = Duration.ofMinutes(1);

  private final LockClient client;

  LockbrokerLibrary(String address) {
    client = LockClient.builder().address(address).build();
  }

  @Override
  public Handle handle(Job job, String name, int caller) {
    boolean owned = job.text("library").equals("lockbroker-owned");
    return owned ? ownedByThread(name, job.flag("sticky")) : byHold(name);
  }

  /** The locks that have Redisson's interface. */
  private Handle ownedByThread(String name, boolean sticky) {
    var locks = client.getReadWriteLock(name);
    Lock readLock = locks.readLock().sticky(sticky);
    Lock writeLock = locks.writeLock().sticky(sticky);
    return new Handle() {
      private Lock held;

      @Override
      public void lock(boolean shared) {
        held = shared ? readLock : writeLock;
        held.lock();
      }

      @Override
      public void unlock() {
        held.unlock();
      }
    };
  }

  private Handle byHold(String name) {
    return new Handle() {
      private Hold hold;

      @Override
      public void lock(boolean shared) throws InterruptedException {
        hold = client.lock(name, shared ? SHARED : EXCLUSIVE);
      }

      @Override
      public void unlock() {
        hold.close();
      }

      @Override
      public CompletionStage<?> lockAsync(boolean shared) {
        return client.lockAsync(name, shared ? SHARED : EXCLUSIVE).thenAccept(got -> hold = got);
      }

      @Override
      public CompletionStage<?> unlockAsync() {
        return hold.releaseAsync();
      }
    };
  }

  @Override
  public byte[] getOrLoad(String key, Callable<byte[]> loader) throws Exception {
    return client.getOrLoad(key, () -> Optional.of(loader.call())).orElseThrow();
  }

  @Override
  public void expire(String key, byte[] value) throws InterruptedException {
    client.put(key, value, PutOptions.defaults().ttl(Duration.ofMillis(1)).stale(STALE_WINDOW));
    Thread.sleep(5);
  }

  @Override
  public byte[] getStaleOrLoad(String key, Callable<byte[]> loader) throws Exception {
    LoadOptions options = LoadOptions.defaults().stale(STALE_WINDOW);
    return client.getOrLoad(key, options, () -> Optional.of(loader.call())).orElseThrow();
  }

  @Override
  public void close() {
    client.close();
  }
}
