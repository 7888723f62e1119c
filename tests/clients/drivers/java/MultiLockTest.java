import static java.util.concurrent.TimeUnit.HOURS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.concurrent.Future;
import java.util.stream.Stream;
import lockbroker.BrokerLock;
import lockbroker.LockClient;
import org.junit.jupiter.api.Test;

class MultiLockTest extends AgainstBroker {
  private final BrokerLock first = client.getLock(name + ":a");
  private final BrokerLock second = client.getLock(name + ":b");
  private final BrokerLock both = client.getMultiLock(second, first);

  @Test
  void itTakesAllOrNone() throws Exception {
    second.lock();
    assertFalse(elsewhere(both::tryLock).get());
    assertFalse(first.isLocked());
    second.unlock();

    both.lock(1, HOURS);
    assertTrue(first.isHeldByCurrentThread());
    assertTrue(second.remainTimeToLive() > 3_000_000);
    assertEquals(state(second.getName()).getHolders(0).getFence(),
        both.hold().fence(second.getName()));
    assertThrows(IllegalMonitorStateException.class, first::unlock);
    client.getMultiLock(first, second, first).unlock();
    assertFalse(both.isLocked());
  }

  @Test
  void itReentersALockThatTheThreadHoldsAndLeavesItHeld() throws Exception {
    first.lock();
    assertTrue(both.tryLock());
    assertEquals(2, first.getHoldCount());
    assertEquals(first.hold().fence(), both.hold().fence(first.getName()));
    both.unlock();
    assertFalse(elsewhere(first::tryLock).get());
    assertFalse(second.isLocked());
  }

  @Test
  void aMemberThatWasReenteredOutlastsIt() throws Exception {
    both.lock();
    assertTrue(second.tryLock(0, 1, HOURS));
    both.unlock();
    assertFalse(first.isLocked());
    assertTrue(second.isHeldByCurrentThread());
    second.unlock();
    assertFalse(both.isLocked());
  }

  @Test
  void oppositeOrdersDoNotDeadlock() throws Exception {
    for (Future<?> worker : Stream.of(both, client.getMultiLock(first, second))
        .map(lock -> elsewhere(() -> {
          for (int i = 0; i < 50; i++) {
            lock.lock();
            lock.unlock();
          }
          return null;
        })).toList()) {
      worker.get();
    }
    assertFalse(both.isLocked());
  }

  @Test
  void readLocksAreSharedAndMixturesAreRefused() throws Exception {
    BrokerLock reading = client.getReadWriteLock(name).readLock();
    BrokerLock readers =
        client.getMultiLock(reading, client.getReadWriteLock(first.getName()).readLock());
    readers.lock();
    assertTrue(elsewhere(readers::tryLock).get());
    assertFalse(elsewhere(first::tryLock).get());

    assertThrows(IllegalArgumentException.class, () -> client.getMultiLock(reading, second));
    assertThrows(IllegalArgumentException.class, client::getMultiLock);
    try (LockClient other = LockClient.create()) {
      assertThrows(IllegalArgumentException.class, () -> other.getMultiLock(first));
    }
  }
}
