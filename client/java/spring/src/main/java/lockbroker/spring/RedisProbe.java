package lockbroker.spring;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Optional;
import java.util.UUID;
import lockbroker.BrokerInfo;
import lockbroker.LockClient;
import lockbroker.PutOptions;
import org.springframework.data.redis.connection.RedisClusterConfiguration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisSentinelConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;

/**
 * Finds out whether Spring and the broker use one Redis and database, by whether each sees a key
 * that the other wrote. Their addresses would prove nothing: a server can have many.
 */
record RedisProbe(LockClient client, RedisConnectionFactory redis) {
  private static final Duration KEY_TTL = Duration.ofMinutes(2);
  /** A failover between a write and its read can spoil one try. */
  private static final int TRIES = 3;

  /** Names both sides, if they differ. Throws if either cannot be reached. */
  Optional<String> difference() throws InterruptedException {
    Optional<BrokerInfo> status = Status.of(client);
    if (status.filter(info -> info.dev() || info.topology().equals("redlock")).isPresent()) {
      return Optional.empty();
    }
    StringRedisTemplate template = new StringRedisTemplate(redis);
    for (int attempt = 0; attempt < TRIES; attempt++) {
      if (brokerSeesSpring(template) || springSeesBroker(template)) {
        return Optional.empty();
      }
    }
    String broker = status.map(info -> info.redis() + ", database " + info.database())
        .orElse("another, which it names only to a client with the admin token");
    return Optional.of("Spring and lockbroker use different Redis servers or databases, so their"
        + " locks and cached values are not shared. Spring uses " + describeSpring()
        + ". The broker uses " + broker + ". Give both the same spring.data.redis settings; or, if"
        + " they are meant to differ, set lockbroker.client.check-redis and"
        + " lockbroker.client.cache to false");
  }

  private boolean brokerSeesSpring(StringRedisTemplate template) throws InterruptedException {
    String key = newKey();
    template.opsForValue().set(key, key, KEY_TTL);
    boolean seen = client.get(key).isPresent();
    template.delete(key);
    return seen;
  }

  /** It also shows that the broker's miss was not that of a broker without its Redis. */
  private boolean springSeesBroker(StringRedisTemplate template) throws InterruptedException {
    String key = newKey();
    byte[] value = key.getBytes(StandardCharsets.UTF_8);
    if (!client.put(key, value, PutOptions.defaults().ttl(KEY_TTL))) {
      throw new IllegalStateException("the broker could not write to its Redis");
    }
    boolean seen = Boolean.TRUE.equals(template.delete(key));
    client.invalidate(key);
    return seen;
  }

  private static String newKey() {
    return "lockbroker-probe:" + UUID.randomUUID();
  }

  private String describeSpring() {
    if (redis instanceof LettuceConnectionFactory it) {
      return describe(it.getSentinelConfiguration(), it.getClusterConfiguration(),
          it.getHostName() + ":" + it.getPort(), it.getDatabase());
    }
    if (redis instanceof JedisConnectionFactory it) {
      return describe(it.getSentinelConfiguration(), it.getClusterConfiguration(),
          it.getHostName() + ":" + it.getPort(), it.getDatabase());
    }
    return "the Redis of its " + redis.getClass().getSimpleName();
  }

  private static String describe(RedisSentinelConfiguration sentinel,
      RedisClusterConfiguration cluster, String server, int database) {
    if (sentinel != null) {
      return "the master " + sentinel.getMaster().getName() + " of the Sentinels "
          + sentinel.getSentinels() + ", database " + database;
    }
    return cluster != null ? "the Cluster " + cluster.getClusterNodes()
        : server + ", database " + database;
  }
}
