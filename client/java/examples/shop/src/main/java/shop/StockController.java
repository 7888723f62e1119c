package shop;

import java.util.List;
import lockbroker.spring.CurrentHold;
import lockbroker.spring.WithLock;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.core.script.RedisScript;
import org.springframework.http.HttpStatus;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

/** Sells from the hash stock:ITEM, whose field `count` is what is left. */
@RestController
class StockController {
  // In SQL: UPDATE stock SET fence = :fence WHERE item = :item AND fence <= :fence, and so on.
  private static final RedisScript<Long> CLAIM_AND_READ = RedisScript.of("""
      if tonumber(redis.call('HGET', KEYS[1], 'fence') or 0) < tonumber(ARGV[1]) then
        redis.call('HSET', KEYS[1], 'fence', ARGV[1])
      end
      return tonumber(redis.call('HGET', KEYS[1], 'count') or 0)
      """, Long.class);
  private static final RedisScript<Boolean> WRITE_IF_LATEST = RedisScript.of("""
      if redis.call('HGET', KEYS[1], 'fence') ~= ARGV[1] then return 0 end
      redis.call('HSET', KEYS[1], 'count', ARGV[2])
      return 1
      """, Boolean.class);

  private final StringRedisTemplate redis;

  StockController(StringRedisTemplate redis) {
    this.redis = redis;
  }

  /** The fence keeps a holder that stalled past its lease from overwriting its successor. */
  @PostMapping("/stock/{item}/deduct")
  @WithLock(name = "'lock:inventory:' + #item", waitAtMost = "10s")
  public long deduct(@PathVariable String item) {
    List<String> stock = List.of("stock:" + item);
    String fence = Long.toString(CurrentHold.fence());
    long left = redis.execute(CLAIM_AND_READ, stock, fence) - 1;
    if (left < 0) {
      throw new ResponseStatusException(HttpStatus.CONFLICT, "sold out");
    }
    if (!redis.execute(WRITE_IF_LATEST, stock, fence, Long.toString(left))) {
      throw new ResponseStatusException(HttpStatus.SERVICE_UNAVAILABLE, "try again");
    }
    return left;
  }
}
