package bench;

import java.util.concurrent.Callable;
import java.util.function.BiFunction;
import lockbroker.spring.BrokerCacheWriter;
import lockbroker.spring.CurrentHold;
import lockbroker.spring.WithLock;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Import;
import org.springframework.util.Assert;

/**
 * The Java worker, with libraries whose cycle is one call of a bean's method. An address is that of
 * Redis, and for our libraries then a slash and that of the broker.
 */
public final class SpringWorker {
  private SpringWorker() {}

  /** Answers commands until the input ends. */
  public static void main(String[] arguments) throws Exception {
    Worker.serve(SpringWorker::open);
  }

  static class Service {
    /** It throws unless the annotation has taken a lock. */
    @WithLock("#name")
    public long locked(String name) {
      return CurrentHold.fence();
    }

    @Cacheable(cacheNames = "product", sync = true)
    public String product(String id) {
      return "v".repeat(1024);
    }
  }

  @EnableAutoConfiguration
  @EnableCaching
  @Import(Service.class)
  static class Application {}

  private static Library open(String kind, String address) {
    if (kind.equals("redisson")) {
      Library redisson = new RedissonLibrary(kind, address);
      return new Calls(
          (job, name) -> lockAndUnlock(redisson.handle(job, name, 0)), redisson::close);
    }
    ConfigurableApplicationContext context = start(address.split("/"));
    Service service = context.getBean(Service.class);
    return switch (kind) {
      case "with-lock" -> new Calls((job, name) -> () -> service.locked(name), context::close);
      case "cacheable" -> new Calls((job, name) -> () -> service.product(name), context::close);
      default -> throw new IllegalArgumentException("no such library: " + kind);
    };
  }

  private static ConfigurableApplicationContext start(String[] addresses) {
    boolean ours = addresses.length > 1;
    ConfigurableApplicationContext context = SpringApplication.run(Application.class,
        "--spring.main.banner-mode=off", "--logging.level.root=warn", "--spring.cache.type=redis",
        "--spring.cache.redis.time-to-live=10m", "--spring.data.redis.url=redis://" + addresses[0],
        "--lockbroker.client.address=" + (ours ? addresses[1] : ""),
        "--lockbroker.client.cache=" + ours, "--lockbroker.client.check-redis=" + ours);
    Object writer = context.getBean(CacheManager.class).getCache("product").getNativeCache();
    Assert.state(writer instanceof BrokerCacheWriter == ours, "the wrong cache would be timed");
    return context;
  }

  private static Call lockAndUnlock(Library.Handle handle) {
    return () -> {
      handle.lock(false);
      handle.unlock();
    };
  }

  /** A whole cycle, which the worker times as it does a wait for a lock. */
  private interface Call extends Library.Handle {
    void run() throws InterruptedException;

    @Override
    default void lock(boolean shared) throws InterruptedException {
      run();
    }

    @Override
    default void unlock() {}
  }

  private record Calls(BiFunction<Job, String, Call> byName, Runnable closing) implements Library {
    @Override
    public Handle handle(Job job, String name, int caller) {
      return byName.apply(job, name);
    }

    @Override
    public byte[] getOrLoad(String key, Callable<byte[]> loader) {
      throw new UnsupportedOperationException("the Java worker times stampedes");
    }

    @Override
    public void close() {
      closing.run();
    }
  }
}
