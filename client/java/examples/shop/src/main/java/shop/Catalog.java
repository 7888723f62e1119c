package shop;

import java.util.Map;
import java.util.Optional;
import org.slf4j.LoggerFactory;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.stereotype.Repository;

/** However many requests miss the cache at once, in all replicas, one of them queries. */
@Repository
class Catalog {
  private static final Map<Long, String> DATABASE = Map.of(42L, "{\"name\":\"Kettle\"}");

  @Cacheable(cacheNames = "product", sync = true)
  public Optional<String> product(long id) throws InterruptedException {
    LoggerFactory.getLogger(Catalog.class)
        .info("querying product {} on {}", id, Thread.currentThread());
    Thread.sleep(200); // a slow database
    return Optional.ofNullable(DATABASE.get(id));
  }
}
