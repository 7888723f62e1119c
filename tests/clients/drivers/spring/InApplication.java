import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import lockbroker.LockClient;
import org.junit.jupiter.api.Timeout;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.scheduling.annotation.EnableAsync;

/** One application for all tests. test_spring.py starts its broker and its Redis. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
abstract class InApplication {
  static final ConfigurableApplicationContext CONTEXT = SpringApplication.run(Application.class,
      "--spring.application.name=orders", "--spring.main.lazy-initialization=true",
      "--spring.cache.redis.enable-statistics=true", "--short-wait=50ms");
  /** Stands for another replica. */
  static final LockClient OTHER = LockClient.create();

  final LockClient client = CONTEXT.getBean(LockClient.class);
  final StringRedisTemplate redis = CONTEXT.getBean(StringRedisTemplate.class);
  final String name = "test:" + UUID.randomUUID();

  @EnableAutoConfiguration
  @EnableAsync
  @EnableCaching
  @Import({WithLockTest.Service.class, WithLockTest.Ledger.class, CacheTest.Products.class})
  static class Application {
    @Bean
    RedisCacheConfiguration cacheConfiguration() {
      return RedisCacheConfiguration.defaultCacheConfig().prefixCacheNameWith("app:")
          .entryTtl(Duration.ofHours(1))
          .serializeValuesWith(SerializationPair.fromSerializer(RedisSerializer.string()));
    }
  }

  static boolean isLocked(String lock) {
    return OTHER.getLock(lock).isLocked();
  }

  static void eventually(BooleanSupplier check) throws InterruptedException {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(30);
    while (!check.getAsBoolean()) {
      assertTrue(System.nanoTime() < deadline, "the condition never came true");
      Thread.sleep(20);
    }
  }

  static <T> FutureTask<T> elsewhere(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    new Thread(task).start();
    return task;
  }
}
