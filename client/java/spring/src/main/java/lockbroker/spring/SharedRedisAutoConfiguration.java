package lockbroker.spring;

import lockbroker.LockClient;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.annotation.Order;
import org.springframework.data.redis.cache.RedisCacheManager.RedisCacheManagerBuilder;
import org.springframework.data.redis.connection.RedisConnectionFactory;

/**
 * For an application that has Spring Data Redis: checks that its Redis is the broker's, and puts
 * the broker behind the {@code RedisCacheManager} that Boot makes.
 */
@AutoConfiguration
@ConditionalOnClass(RedisConnectionFactory.class)
public class SharedRedisAutoConfiguration {
  private static final String CACHE = "lockbroker.client.cache";

  @Bean
  @ConditionalOnProperty(name = "lockbroker.client.check-redis", matchIfMissing = true)
  RedisCheck lockbrokerRedisCheck(LockClient client, ObjectProvider<RedisConnectionFactory> redis,
      ConfigurableApplicationContext context) {
    RedisConnectionFactory factory = redis.getIfUnique();
    return new RedisCheck(factory == null ? null : new RedisProbe(client, factory), context);
  }

  private static void useBroker(RedisCacheManagerBuilder builder, LockClient client,
      ObjectProvider<RedisConnectionFactory> redis) {
    builder.cacheWriter(new BrokerCacheWriter(client, redis.getObject()));
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnProperty(name = CACHE, matchIfMissing = true)
  @ConditionalOnClass(
      org.springframework.boot.autoconfigure.cache.RedisCacheManagerBuilderCustomizer.class)
  static class Boot3Cache {
    @Bean
    @Order(0) // before the application's own, which may set another writer
    org.springframework.boot.autoconfigure.cache.RedisCacheManagerBuilderCustomizer
        lockbrokerCacheCustomizer(LockClient client, ObjectProvider<RedisConnectionFactory> redis) {
      return builder -> useBroker(builder, client, redis);
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnProperty(name = CACHE, matchIfMissing = true)
  @ConditionalOnClass(
      org.springframework.boot.cache.autoconfigure.RedisCacheManagerBuilderCustomizer.class)
  static class Boot4Cache {
    @Bean
    @Order(0)
    org.springframework.boot.cache.autoconfigure.RedisCacheManagerBuilderCustomizer
        lockbrokerCacheCustomizer(LockClient client, ObjectProvider<RedisConnectionFactory> redis) {
      return builder -> useBroker(builder, client, redis);
    }
  }
}
