package bench;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.time.Duration;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import org.redisson.Redisson;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.ByteArrayCodec;
import org.redisson.config.Config;
import org.redisson.config.TransportMode;

/**
 * Redisson, with the native transport, a network thread for each core, a connection for each
 * caller, and a fixed lease, which spares it the watchdog.
 */
final class RedissonLibrary implements Library {
  private static final int CONNECTIONS = 256;
  private static final int LEASE_SECONDS = 10;
  private static final Duration CACHE_TTL = Duration.ofMinutes(5);

  private final String kind;
  private final RedissonClient client;
  private final Map<String, Object> localLocks = new ConcurrentHashMap<>();
  private final AtomicInteger unlocking = new AtomicInteger();

  RedissonLibrary(String kind, String address) {
    this.kind = kind;
    Config config = tuned();
    config.useSingleServer().setAddress("redis://" + address).setConnectionPoolSize(CONNECTIONS);
    client = Redisson.create(config);
  }

  private static Config tuned() {
    return new Config()
        .setTransportMode(TransportMode.EPOLL)
        .setNettyThreads(Runtime.getRuntime().availableProcessors())
        .setUseScriptCache(true)
        .setCheckLockSyncedSlaves(false);
  }

  private RLock exclusive(String name) {
    return switch (kind) {
      case "redisson" -> client.getLock(name);
      case "redisson-fair" -> client.getFairLock(name);
      case "redisson-fenced" -> client.getFencedLock(name);
      case "redisson-rw" -> client.getReadWriteLock(name).writeLock();
      default -> throw new IllegalArgumentException("no such library: " + kind);
    };
  }

  @Override
  public Handle handle(Job job, String name, int caller) {
    boolean unawaited = job.flag("unawaited");
    RLock writeLock = exclusive(name);
    RLock readLock = kind.equals("redisson-rw") ? client.getReadWriteLock(name).readLock() : null;
    return new Handle() {
      private RLock held;

      @Override
      public void lock(boolean shared) {
        held = shared ? readLock : writeLock;
        held.lock(LEASE_SECONDS, SECONDS);
      }

      @Override
      public void unlock() {
        if (unawaited) {
          unlocking.incrementAndGet();
          held.unlockAsync().whenComplete((unused, error) -> onUnlocked(error));
        } else {
          held.unlock();
        }
      }

      @Override
      public CompletionStage<?> lockAsync(boolean shared) {
        held = shared ? readLock : writeLock;
        return held.lockAsync(LEASE_SECONDS, SECONDS, caller);
      }

      @Override
      public CompletionStage<?> unlockAsync() {
        return held.unlockAsync(caller);
      }
    };
  }

  private void onUnlocked(Throwable error) {
    if (error != null) {
      Thread.getDefaultUncaughtExceptionHandler().uncaughtException(Thread.currentThread(), error);
    }
    unlocking.decrementAndGet();
  }

  @Override
  public boolean isUnlocking() {
    return unlocking.get() > 0;
  }

  /**
   * A waiter can miss its wake-up. Under load the next release makes up for that, but at the end of
   * a run it would sleep for a lease, and that would be charged to Redisson.
   */
  @Override
  public void wakeWaiters(String name) {
    RLock lock = exclusive(name);
    if (lock.tryLock()) {
      lock.unlock();
    }
  }

  /** The double-lock pattern: look, lock locally, look, lock across services, look, load. */
  @Override
  public byte[] getOrLoad(String key, Callable<byte[]> loader) throws Exception {
    RBucket<byte[]> bucket = client.getBucket(key, ByteArrayCodec.INSTANCE);
    byte[] value = bucket.get();
    if (value != null) {
      return value;
    }
    synchronized (localLocks.computeIfAbsent(key, unused -> new Object())) {
      value = bucket.get();
      if (value != null) {
        return value;
      }
      RLock lock = client.getLock("lock:" + key);
      lock.lock(LEASE_SECONDS, SECONDS);
      try {
        value = bucket.get();
        if (value == null) {
          value = loader.call();
          bucket.set(value, CACHE_TTL);
        }
        return value;
      } finally {
        lock.unlock();
      }
    }
  }

  @Override
  public void close() {
    client.shutdown(0, 2, SECONDS);
  }
}
