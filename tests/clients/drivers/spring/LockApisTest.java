import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.time.Instant;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.provider.redis.spring.RedisLockProvider;
import org.junit.jupiter.api.Test;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.integration.support.locks.LockRegistry;

class LockApisTest extends InApplication {
  private static final Duration HOUR = Duration.ofHours(1);

  private final LockProvider provider = CONTEXT.getBean(LockProvider.class);
  private final String key = "job-lock:default:" + name;

  private LockConfiguration job(Duration atMost, Duration atLeast) {
    return new LockConfiguration(Instant.now(), name, atMost, atLeast);
  }

  @Test
  void aJobRunsAloneEvenOnOneThreadOrBesideShedLocksOwnProvider() {
    LockProvider theirs = new RedisLockProvider(CONTEXT.getBean(RedisConnectionFactory.class));
    LockConfiguration job = job(HOUR, Duration.ZERO);
    SimpleLock lock = provider.lock(job).orElseThrow();
    assertTrue(provider.lock(job).isEmpty());
    assertTrue(theirs.lock(job).isEmpty());
    lock.unlock();
    theirs.lock(job).orElseThrow();
    assertTrue(provider.lock(job).isEmpty());
  }

  @Test
  void lockAtLeastForCountsFromTheGrant() throws Exception {
    SimpleLock lock = provider.lock(job(HOUR, HOUR)).orElseThrow();
    Thread.sleep(300);
    lock.unlock();
    long keptMs = OTHER.inspect(key).holders().get(0).expiresIn().toMillis();
    assertTrue(keptMs > 3_500_000 && keptMs <= 3_600_000 - 300, "kept for " + keptMs);
    assertTrue(provider.lock(job(HOUR, HOUR)).isEmpty());
  }

  @Test
  void lockAtMostForEndsTheHoldOfAJobThatHangs() throws Exception {
    SimpleLock lock = provider.lock(job(Duration.ofSeconds(1), Duration.ZERO)).orElseThrow();
    eventually(() -> !isLocked(key));
    assertTrue(lock.extend(HOUR, Duration.ZERO).isEmpty());
  }

  @Test
  void anExtensionTakesOverWithoutAGap() {
    SimpleLock lock = provider.lock(job(HOUR, HOUR)).orElseThrow();
    long fence = OTHER.inspect(key).holders().get(0).fence();
    SimpleLock longer = lock.extend(HOUR, Duration.ZERO).orElseThrow();
    assertEquals(fence, OTHER.inspect(key).holders().get(0).fence());
    longer.unlock();
    assertFalse(isLocked(key));
  }

  @Test
  void theRegistrysLocksAreTheBrokersAndReentrant() throws Exception {
    LockRegistry registry = CONTEXT.getBean(LockRegistry.class);
    registry.obtain(name).lock();
    registry.executeLocked(name, () -> assertTrue(isLocked("lock-registry:" + name)));
    registry.obtain(name).unlock();
    assertFalse(isLocked("lock-registry:" + name));
    assertThrows(IllegalArgumentException.class, () -> registry.obtain(new Object()));
  }
}
