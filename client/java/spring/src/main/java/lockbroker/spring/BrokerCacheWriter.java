package lockbroker.spring;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import lockbroker.CacheEntry;
import lockbroker.LoadFailedException;
import lockbroker.LoadOptions;
import lockbroker.LockClient;
import lockbroker.LockbrokerException;
import lockbroker.PutOptions;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.data.redis.cache.CacheStatistics;
import org.springframework.data.redis.cache.CacheStatisticsCollector;
import org.springframework.data.redis.cache.RedisCacheWriter;
import org.springframework.data.redis.connection.RedisConnectionFactory;

/**
 * Sends a {@code RedisCacheManager}'s reads and writes through the broker, so that a missing value
 * is loaded once in the whole fleet. Keys, serializers, nulls and TTLs stay the manager's own.
 * What the broker cannot do, or refuses, goes straight to Redis as it would without it.
 */
public final class BrokerCacheWriter implements RedisCacheWriter {
  private static final Log LOG = LogFactory.getLog(BrokerCacheWriter.class);
  private static final long WARNING_INTERVAL_NANOS = Duration.ofMinutes(1).toNanos();
  private static final Pattern PREFIX_AND_STAR = Pattern.compile("[^*?\\[\\\\]+\\*");

  private interface BrokerCall<T> {
    T with(String key) throws InterruptedException;
  }

  private final LockClient client;
  private final RedisCacheWriter direct;
  private final CacheStatisticsCollector statistics;
  private final AtomicLong nextWarning = new AtomicLong(System.nanoTime());

  /** Both must lead to the same Redis and database. */
  public BrokerCacheWriter(LockClient client, RedisConnectionFactory redis) {
    this(client, RedisCacheWriter.nonLockingRedisCacheWriter(redis),
        CacheStatisticsCollector.none());
  }

  private BrokerCacheWriter(
      LockClient client, RedisCacheWriter direct, CacheStatisticsCollector statistics) {
    this.client = client;
    this.direct = direct;
    this.statistics = statistics;
  }

  @Override
  public byte[] get(String name, byte[] key) {
    return route(key, text -> {
      byte[] value = read(text);
      countGet(name, value != null);
      return value;
    }, () -> direct.get(name, key));
  }

  /** For time-to-idle. The broker's reads extend no TTL. */
  @Override
  public byte[] get(String name, byte[] key, Duration ttl) {
    return direct.get(name, key, ttl);
  }

  @Override
  public byte[] get(
      String name, byte[] key, Supplier<byte[]> loader, Duration ttl, boolean timeToIdle) {
    byte[] touched = timeToIdle ? get(name, key, ttl) : null;
    return touched != null ? touched : route(key, text -> {
      AtomicBoolean loaded = new AtomicBoolean();
      LoadOptions options =
          expires(ttl) ? LoadOptions.defaults().ttl(ttl) : LoadOptions.defaults().neverExpires();
      byte[] value = client.getOrLoad(text, options, () -> {
        loaded.set(true);
        return Optional.of(loader.get());
      }).orElse(null);
      if (!timeToIdle) {
        countGet(name, !loaded.get());
      }
      if (loaded.get()) {
        statistics.incPuts(name);
      }
      return value;
    }, () -> direct.get(name, key, loader, ttl, timeToIdle));
  }

  /** A value that the broker did not store must not leave the old one there in silence. */
  @Override
  public void put(String name, byte[] key, byte[] value, Duration ttl) {
    if (route(key, text -> client.put(text, value, putOptions(ttl)), () -> false)) {
      statistics.incPuts(name);
    } else {
      direct.put(name, key, value, ttl);
    }
  }

  @Override
  public byte[] putIfAbsent(String name, byte[] key, byte[] value, Duration ttl) {
    Supplier<byte[]> directly = () -> direct.putIfAbsent(name, key, value, ttl);
    return route(key, text -> {
      if (client.put(text, value, putOptions(ttl).ifAbsent())) {
        statistics.incPuts(name);
        return null;
      }
      byte[] present = read(text);
      return present != null ? present : directly.get();
    }, directly);
  }

  @Override
  public void remove(String name, byte[] key) {
    BrokerCall<Boolean> invalidate = text -> {
      client.invalidate(text);
      statistics.incDeletes(name);
      return true;
    };
    if (!route(key, invalidate, () -> false)) {
      direct.remove(name, key);
    }
  }

  @Override
  public void clean(String name, byte[] pattern) {
    BrokerCall<Boolean> clear = text -> {
      boolean plain = PREFIX_AND_STAR.matcher(text).matches();
      if (plain) {
        statistics.incDeletesBy(name, (int) client.clear(text.substring(0, text.length() - 1)));
      }
      return plain;
    };
    if (!route(pattern, clear, () -> false)) {
      direct.clean(name, pattern);
    }
  }

  /** Spring Data Redis 4's name for {@link #remove}. */
  public void evict(String name, byte[] key) {
    remove(name, key);
  }

  /** Spring Data Redis 4's name for {@link #clean}. */
  public void clear(String name, byte[] pattern) {
    clean(name, pattern);
  }

  @Override
  public boolean supportsAsyncRetrieve() {
    return direct.supportsAsyncRetrieve();
  }

  @Override
  public CompletableFuture<byte[]> retrieve(String name, byte[] key, Duration ttl) {
    return direct.retrieve(name, key, ttl);
  }

  @Override
  public CompletableFuture<Void> store(String name, byte[] key, byte[] value, Duration ttl) {
    return direct.store(name, key, value, ttl);
  }

  @Override
  public CacheStatistics getCacheStatistics(String name) {
    return statistics.getCacheStatistics(name);
  }

  @Override
  public void clearStatistics(String name) {
    statistics.reset(name);
  }

  @Override
  public RedisCacheWriter withStatisticsCollector(CacheStatisticsCollector collector) {
    return new BrokerCacheWriter(client, direct.withStatisticsCollector(collector), collector);
  }

  /** A loader's own exceptions arrive wrapped by Spring, so none is taken for a refusal. */
  private <T> T route(byte[] key, BrokerCall<T> call, Supplier<T> otherwise) {
    String text = new String(key, StandardCharsets.UTF_8);
    if (!Arrays.equals(key, text.getBytes(StandardCharsets.UTF_8))) {
      return otherwise.get(); // the broker's keys are text
    }
    try {
      return call.with(text);
    } catch (LoadFailedException e) {
      throw e;
    } catch (LockbrokerException e) {
      warn(e);
      return otherwise.get();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new LockbrokerException("interrupted while waiting for the cache key " + text);
    }
  }

  private void warn(LockbrokerException refusal) {
    long now = System.nanoTime();
    long due = nextWarning.get();
    if (now - due >= 0 && nextWarning.compareAndSet(due, now + WARNING_INTERVAL_NANOS)) {
      LOG.warn("A cache call goes straight to Redis, where callers do not share a load: "
          + refusal.getMessage());
    }
  }

  private byte[] read(String key) throws InterruptedException {
    return client.get(key).flatMap(CacheEntry::value).orElse(null);
  }

  private void countGet(String name, boolean hit) {
    statistics.incGets(name);
    if (hit) {
      statistics.incHits(name);
    } else {
      statistics.incMisses(name);
    }
  }

  private static PutOptions putOptions(Duration ttl) {
    return expires(ttl) ? PutOptions.defaults().ttl(ttl) : PutOptions.defaults().neverExpires();
  }

  private static boolean expires(Duration ttl) {
    return ttl != null && !ttl.isZero() && !ttl.isNegative();
  }
}
