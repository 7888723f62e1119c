import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.concurrent.Future;
import lockbroker.BrokerSemaphore;
import lockbroker.LockClient;
import lockbroker.LockLostException;
import org.junit.jupiter.api.Test;

class SemaphoreTest extends AgainstBroker {
  private final BrokerSemaphore semaphore = client.getSemaphore(name, 5);

  @Test
  void permitsAreCountedAndAnyThreadReleasesThem() throws Exception {
    assertEquals(5, semaphore.availablePermits());
    semaphore.acquire(3);
    assertTrue(semaphore.tryAcquire());
    assertEquals(1, semaphore.availablePermits());
    assertFalse(semaphore.tryAcquire(2, 50, MILLISECONDS));

    Future<?> waiter = elsewhere(() -> {
      semaphore.acquire(2);
      client.getSemaphore(name, 5).release(3);
      return null;
    });
    awaitWaiters(1);
    semaphore.release();
    waiter.get();
    assertEquals(3, semaphore.availablePermits());
  }

  @Test
  void theClientRemembersTheFirstSizeThatItWasTold() throws Exception {
    assertThrows(IllegalStateException.class, client.getSemaphore(name)::acquire);
    assertTrue(client.getSemaphore(name).trySetPermits(2));
    assertFalse(client.getSemaphore(name).trySetPermits(9));
    assertTrue(client.getSemaphore(name).tryAcquire(2));
    assertFalse(semaphore.tryAcquire());
    assertEquals(0, semaphore.availablePermits());
  }

  @Test
  void permitsTakenTogetherComeFreeTogether() throws Exception {
    semaphore.acquire(2);
    semaphore.acquire(3);
    semaphore.release();
    assertEquals(0, semaphore.availablePermits());
    semaphore.release(2);
    assertEquals(2, semaphore.availablePermits());
    assertThrows(IllegalStateException.class, () -> semaphore.release(3));
    semaphore.release(2);
    assertEquals(5, semaphore.availablePermits());
  }

  @Test
  void noPermitsCostNothingAndFewerAreRefused() {
    assertTrue(semaphore.tryAcquire(0));
    semaphore.release(0);
    assertEquals(0, state(name).getHolderCount());
    assertThrows(IllegalArgumentException.class, () -> semaphore.acquire(-1));
    assertThrows(IllegalArgumentException.class, () -> client.getSemaphore(name, 0));
  }

  @Test
  void permitsComeBackWithTheirClient() throws Exception {
    try (LockClient other = LockClient.create()) {
      other.getSemaphore(name, 5).acquire(5);
      assertThrows(IllegalStateException.class, semaphore::release);
    }
    semaphore.acquire(5);
  }

  @Test
  void aReleaseReportsLostPermits() throws Exception {
    semaphore.acquire();
    forceRelease();
    assertThrows(LockLostException.class, semaphore::release);
  }
}
