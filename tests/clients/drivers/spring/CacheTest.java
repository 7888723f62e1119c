import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import lockbroker.LockClient;
import lockbroker.spring.BrokerCacheWriter;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.cache.Cache;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.cache.RedisCacheWriter;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.data.redis.serializer.RedisSerializer;

class CacheTest extends InApplication {
  private static final RedisCacheConfiguration STOCK = RedisCacheConfiguration.defaultCacheConfig();

  private final Products products = CONTEXT.getBean(Products.class);
  private final RedisCacheConfiguration own = CONTEXT.getBean(RedisCacheConfiguration.class);
  private final RedisConnectionFactory factory = CONTEXT.getBean(RedisConnectionFactory.class);

  static class Products {
    @Cacheable(cacheNames = "products", key = "#id", sync = true)
    public String load(String id, Callable<String> query) throws Exception {
      return query.call();
    }

    @Cacheable(cacheNames = "products", key = "#id")
    public CompletableFuture<String> loadLater(String id, String value) {
      return CompletableFuture.completedFuture(value);
    }

    @CachePut(cacheNames = "products", key = "#id")
    public String save(String id, String value) {
      return value;
    }

    @CacheEvict(cacheNames = "products", key = "#id")
    public void delete(String id) {}

    @CacheEvict(cacheNames = "products", allEntries = true)
    public void deleteAll() {}
  }

  private Cache moved(LockClient through, String cache, RedisCacheConfiguration configuration) {
    return cacheOn(new BrokerCacheWriter(through, factory), cache, configuration);
  }

  private Cache unmoved(String cache, RedisCacheConfiguration configuration) {
    return cacheOn(RedisCacheWriter.nonLockingRedisCacheWriter(factory), cache, configuration);
  }

  private static Cache cacheOn(
      RedisCacheWriter writer, String cache, RedisCacheConfiguration configuration) {
    return RedisCacheManager.builder(writer).cacheDefaults(configuration).build().getCache(cache);
  }

  @Test
  void aCrowdInTwoReplicasLoadsOnce() throws Exception {
    Cache replica = moved(OTHER, "products", own);
    AtomicInteger asked = new AtomicInteger();
    AtomicInteger loads = new AtomicInteger();
    Callable<String> query = () -> {
      loads.incrementAndGet();
      eventually(() -> asked.get() == 8);
      Thread.sleep(100);
      return "kettle";
    };
    var callers = IntStream.range(0, 8).mapToObj(index -> elsewhere(() -> {
      asked.incrementAndGet();
      return index % 2 == 0 ? products.load(name, query) : replica.get(name, query);
    })).toList();
    for (var caller : callers) {
      assertEquals("kettle", caller.get());
    }
    assertEquals(1, loads.get());
  }

  @Test
  void theApplicationsOwnPrefixSerializerAndTtlApply() throws Exception {
    String key = "app:products::" + name;
    products.load(name, () -> "kettle");
    assertEquals("kettle", redis.opsForValue().get(key));
    assertTrue(redis.getExpire(key) > 3000 && redis.getExpire(key) <= 3600);
    products.save(name, "pot");
    assertEquals("pot", products.load(name, () -> "unused"));
    assertEquals("pot", products.loadLater(name, "unused").get());
    products.delete(name);
    assertFalse(redis.hasKey(key));
  }

  @Test
  void aPutAnEvictionOrAClearDuringALoadIsNotOverwritten() throws Exception {
    for (Runnable write : List.<Runnable>of(
        products::deleteAll, () -> products.delete(name), () -> products.save(name, "new"))) {
      assertEquals("old", products.load(name, () -> {
        write.run();
        return "old";
      }));
      assertFalse("old".equals(redis.opsForValue().get("app:products::" + name)));
    }
  }

  @Test
  void aLoadersExceptionReachesItsCallerAndIsNotCached() throws Exception {
    assertThrows(IOException.class, () -> products.load(name, () -> {
      throw new IOException();
    }));
    assertEquals("kettle", products.load(name, () -> "kettle"));
  }

  @Test
  void replicasThatHaveMovedAndThoseThatHaveNotShareValuesAndNulls() {
    RedisCacheConfiguration binaryKeys =
        STOCK.serializeKeysWith(SerializationPair.fromSerializer(javaText()));
    for (RedisCacheConfiguration configuration : List.of(STOCK, binaryKeys)) {
      Cache ours = moved(client, name, configuration);
      Cache theirs = unmoved(name, configuration);
      for (Object value : new Object[] {List.of(1, 2), null}) {
        String key = "é" + value;
        assertNull(theirs.putIfAbsent("theirs" + key, value));
        assertEquals(value, ours.get("theirs" + key).get());
        assertEquals(value, ours.get("theirs" + key, () -> "unused"));
        assertEquals(value, ours.putIfAbsent("theirs" + key, "unused").get());
        assertNull(ours.putIfAbsent("ours" + key, value));
        assertEquals(value, theirs.get("ours" + key).get());
      }
    }
    assertEquals(-1, redis.getExpire(name + "::oursénull"));
  }

  @SuppressWarnings("unchecked")
  private static RedisSerializer<String> javaText() {
    return (RedisSerializer<String>) (RedisSerializer<?>) RedisSerializer.java();
  }

  @Test
  void clearingSparesOtherCachesAndTakesPatterns() throws Exception {
    RedisCache cache = (RedisCache) moved(client, name, STOCK);
    Cache neighbour = moved(client, name + "2", STOCK);
    List.of("a1", "b1", "b2").forEach(key -> cache.put(key, 1));
    neighbour.put("a1", 1);
    cache.clear("?1");
    eventually(() -> cache.get("a1") == null);
    assertNotNull(cache.get("b2"));
    cache.clear();
    assertNull(cache.get("b2"));
    assertNotNull(neighbour.get("a1"));
  }

  @Test
  void readsExtendATimeToIdle() {
    Cache cache = moved(client, name, STOCK.entryTtl(Duration.ofHours(1)).enableTimeToIdle());
    assertEquals(1, cache.get("a", () -> 1));
    redis.expire(name + "::a", Duration.ofMinutes(1));
    assertEquals(1, cache.get("a", () -> 2));
    assertTrue(redis.getExpire(name + "::a") > 3000);
  }

  @Test
  void whatTheBrokerRefusesOrCannotAnswerGoesStraightToRedis(@TempDir Path folder)
      throws Exception {
    Cache cache = moved(client, name, own);
    String large = "v".repeat(3_500_000);
    cache.put("large", large);
    eventually(() -> cache.get("large") != null);
    assertEquals(large.length(), cache.get("large", String.class).length());
    try (LockClient cutOff = LockClient.builder().address("unix:" + folder + "/none").build()) {
      assertEquals("kettle", moved(cutOff, name, own).get("a", () -> "kettle"));
    }
    eventually(() -> cache.get("a") != null);
  }

  @Test
  void statisticsAreKept() {
    RedisCache cache = (RedisCache) CONTEXT.getBean(RedisCacheManager.class).getCache(name);
    cache.get("a", () -> "kettle");
    cache.get("a");
    cache.evict("a");
    var counts = cache.getStatistics();
    assertEquals(List.of(2L, 1L, 1L, 1L, 1L), List.of(counts.getGets(), counts.getHits(),
        counts.getMisses(), counts.getPuts(), counts.getDeletes()));
  }
}
