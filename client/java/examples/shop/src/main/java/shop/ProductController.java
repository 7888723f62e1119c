package shop;

import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Optional;
import lockbroker.LockClient;
import org.slf4j.LoggerFactory;
import org.springframework.http.MediaType;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** However many requests miss the cache at once, in all instances, one of them queries. */
@RestController
class ProductController {
  private static final Map<Long, String> DATABASE = Map.of(42L, "{\"name\":\"Kettle\"}");

  private final LockClient locks;

  ProductController(LockClient locks) {
    this.locks = locks;
  }

  @GetMapping(path = "/products/{id}", produces = MediaType.APPLICATION_JSON_VALUE)
  ResponseEntity<byte[]> product(@PathVariable long id) throws InterruptedException {
    return ResponseEntity.of(locks.getOrLoad("product:detail:" + id, () -> query(id)));
  }

  private static Optional<byte[]> query(long id) throws InterruptedException {
    LoggerFactory.getLogger(ProductController.class).info("querying product {}", id);
    Thread.sleep(200); // a slow database
    return Optional.ofNullable(DATABASE.get(id)).map(row -> row.getBytes(StandardCharsets.UTF_8));
  }
}
