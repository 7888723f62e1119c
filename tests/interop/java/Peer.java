import java.net.URI;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Scanner;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.integration.redis.util.RedisLockRegistry;

/** Locks with Redisson or Spring, as tests/interop/peers.py asks. */
final class Peer {
  /** Outlasts any test, so only a release frees the lock. */
  private static final Duration LEASE = Duration.ofMinutes(2);

  private final Map<String, RedissonClient> redissons = new HashMap<>();
  private final Map<String, LettuceConnectionFactory> lettuces = new HashMap<>();
  private Runnable unlock;

  public static void main(String[] arguments) throws InterruptedException {
    Peer peer = new Peer();
    for (Scanner lines = new Scanner(System.in, "UTF-8"); lines.hasNextLine(); ) {
      String[] words = lines.nextLine().split(" ");
      try {
        if (words[0].equals("unlock")) {
          peer.unlock.run();
          System.out.println("unlocked");
        } else {
          boolean granted = peer.lock(words[1], words[2], words[3], Long.parseLong(words[4]));
          System.out.println(granted ? "granted" : "busy");
        }
      } catch (RuntimeException e) {
        String cause = NestedExceptionUtils.getMostSpecificCause(e).toString();
        System.out.println("error " + cause.replace('\n', ' '));
      }
    }
    System.exit(0);
  }

  private boolean lock(String kind, String url, String name, long waitMs)
      throws InterruptedException {
    if (kind.equals("set-if-absent")) {
      StringRedisTemplate redis = new StringRedisTemplate(lettuce(url));
      String owner = UUID.randomUUID().toString();
      unlock = () -> {
        if (owner.equals(redis.opsForValue().get(name))) {
          redis.delete(name);
        }
      };
      return redis.opsForValue().setIfAbsent(name, owner, LEASE);
    }
    if (kind.equals("spring-integration")) {
      String[] registryAndName = name.split(":", 2);
      Lock lock = new RedisLockRegistry(lettuce(url), registryAndName[0])
          .obtain(registryAndName[1]);
      unlock = lock::unlock;
      return lock.tryLock(waitMs, TimeUnit.MILLISECONDS);
    }
    RedissonClient redisson = redissons.computeIfAbsent(url, Peer::connect);
    RLock lock = switch (kind) {
      case "rlock" -> redisson.getLock(name);
      case "fair" -> redisson.getFairLock(name);
      case "read" -> redisson.getReadWriteLock(name).readLock();
      case "write" -> redisson.getReadWriteLock(name).writeLock();
      default -> throw new IllegalArgumentException("unknown kind " + kind);
    };
    unlock = lock::unlock;
    return lock.tryLock(waitMs, LEASE.toMillis(), TimeUnit.MILLISECONDS);
  }

  private static RedissonClient connect(String url) {
    Config config = new Config().setNettyThreads(2).setThreads(2);
    if (url.startsWith("cluster:")) {
      config.useClusterServers().addNodeAddress(url.replace("cluster:", "redis:"))
          .setMasterConnectionMinimumIdleSize(1).setSlaveConnectionMinimumIdleSize(1);
    } else {
      config.useSingleServer().setAddress(url).setConnectionMinimumIdleSize(1);
    }
    return Redisson.create(config);
  }

  private LettuceConnectionFactory lettuce(String url) {
    return lettuces.computeIfAbsent(url, key -> {
      URI server = URI.create(key);
      LettuceConnectionFactory factory =
          new LettuceConnectionFactory(server.getHost(), server.getPort());
      factory.start();
      return factory;
    });
  }
}
