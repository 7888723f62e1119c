import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.MINUTES;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.WeakReference;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import java.util.logging.Logger;
import lockbroker.BrokerLock;
import lockbroker.Hold;
import lockbroker.LockClient;
import lockbroker.LockLostException;
import org.junit.jupiter.api.Test;

/** The lease overloads of a lock that threads own. */
class FixedLeaseTest extends AgainstBroker {
  private final BrokerLock lock = client.getLock(name);

  @Test
  void itExcludesOthersUntilItIsUnlocked() throws Exception {
    assertTrue(lock.tryLock(3, 100, SECONDS));
    assertFalse(elsewhere(() -> lock.tryLock(50, 100_000, MILLISECONDS)).get());
    FutureTask<Long> waiter = elsewhere(() -> {
      lock.lockInterruptibly(1, HOURS);
      return lock.hold().fence();
    });
    awaitWaiters(1);
    long fence = lock.hold().fence();
    lock.unlock();
    assertTrue(waiter.get() > fence);
  }

  @Test
  void itsHolderHasTheWholeLeaseAndOthersWaitATenthOfTheBrokersMore() {
    long start = System.nanoTime();
    lock.lock(1, HOURS);
    long inRedis = state(name).getHolders(0).getExpiresInMs();
    long shown = lock.remainTimeToLive();
    long took = (System.nanoTime() - start) / 1_000_000 + 2;
    assertEquals(3_601_000, inRedis, took);
    assertEquals(3_600_000, shown, took);
    assertTrue(shown <= 3_600_000);
  }

  @Test
  void itRunsOutWithNoUnlockAndLeavesNothingBehind() throws Exception {
    List<String> warnings = new CopyOnWriteArrayList<>();
    Logger log = Logger.getLogger("lockbroker");
    log.setFilter(entry -> warnings.add(entry.getMessage()));
    lock.lock(1, SECONDS);
    WeakReference<Hold> hold = new WeakReference<>(lock.hold());
    eventually(() -> !lock.isLocked());
    eventually(() -> {
      System.gc();
      return hold.get() == null;
    });
    log.setFilter(null);

    assertEquals(List.of(), warnings.stream().filter(line -> line.contains(name)).toList());
    assertFalse(lock.isHeldByCurrentThread());
    assertEquals(0, lock.getHoldCount());
    assertThrows(IllegalMonitorStateException.class, lock::unlock);
    lock.lock();
    assertEquals(1, lock.getHoldCount());
  }

  @Test
  void itOutlivesItsClientAndCountsDown() throws Exception {
    try (LockClient brief = LockClient.create()) {
      brief.getLock(name).lock(1, HOURS);
    }
    assertFalse(lock.tryLock());
    long first = lock.remainTimeToLive();
    assertTrue(first > 3_000_000);
    eventually(() -> lock.remainTimeToLive() < first);
  }

  @Test
  void aThreadReentersAcrossEveryPairOfForms() throws Exception {
    long[] leases = {-1, 100, 200};
    for (long outer : leases) {
      for (long inner : leases) {
        lock.lock(outer, SECONDS);
        long fence = lock.hold().fence();
        assertTrue(client.getFairLock(name).tryLock(0, inner, SECONDS));
        assertEquals(2, lock.getHoldCount());
        assertEquals(fence, lock.hold().fence());
        lock.unlock();
        assertTrue(lock.isHeldByCurrentThread());
        assertFalse(elsewhere(lock::tryLock).get());
        lock.unlock();
        eventually(() -> !lock.isLocked());
      }
    }
  }

  @Test
  void reenteringExtendsALeaseAndNeverShortensIt() throws Exception {
    lock.lock(2, MINUTES);
    lock.lock(1, HOURS);
    lock.lock(1, SECONDS);
    lock.unlock();
    lock.unlock();
    assertTrue(lock.remainTimeToLive() > 3_000_000);
    eventually(() -> state(name).getHolderCount() == 1);
  }

  @Test
  void aRenewedReentryOutlastsTheLeaseAroundItAndEndsWithItsOwnUnlock() throws Exception {
    lock.lock(1, SECONDS);
    Hold lease = lock.hold();
    lock.lock();
    lease.lost().get();
    assertTrue(lock.isHeldByCurrentThread());
    lock.unlock();
    assertEquals(0, lock.getHoldCount());
    eventually(() -> !lock.isLocked());
  }

  @Test
  void unlockReportsThatItWasForcedAway() {
    lock.lock(1, HOURS);
    forceRelease();
    assertThrows(LockLostException.class, lock::unlock);
  }

  @Test
  void interruptsThatRaceTheirGrantsLeakNothing() throws Exception {
    for (int i = 0; i < 100; i++) {
      Thread thread = new Thread(() -> {
        try {
          lock.lockInterruptibly(1, HOURS);
          lock.unlock();
        } catch (InterruptedException expected) {
          // Its grant may have been on the way.
        }
      });
      thread.start();
      Thread.sleep(i % 3);
      thread.interrupt();
      thread.join();
    }
    assertTrue(lock.tryLock(30, SECONDS));
  }
}
