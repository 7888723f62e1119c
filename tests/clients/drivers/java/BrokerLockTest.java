import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Status;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import lockbroker.BrokerLock;
import lockbroker.BrokerReadWriteLock;
import lockbroker.Hold;
import lockbroker.LockLostException;
import lockbroker.LockbrokerException;
import org.junit.jupiter.api.Test;

class BrokerLockTest extends AgainstBroker {
  private final BrokerLock lock = client.getLock(name);
  private int unguarded;

  @Test
  void aThreadReentersThroughAnyObjectAndTheLastUnlockFrees() throws Exception {
    lock.lock();
    long fence = lock.hold().fence();
    assertTrue(client.getLock(name).tryLock());
    assertEquals(2, lock.getHoldCount());
    assertEquals(fence, lock.hold().fence());

    lock.unlock();
    assertTrue(lock.isHeldByCurrentThread());
    assertFalse(elsewhere(lock::tryLock).get());
    client.getLock(name).unlock();
    assertFalse(lock.isHeldByCurrentThread());
    assertEquals(0, state(name).getHolderCount());
    assertThrows(IllegalMonitorStateException.class, lock::unlock);
  }

  @Test
  void anotherThreadNeitherHoldsNorEntersNorUnlocks() throws Exception {
    lock.lock();
    assertFalse(elsewhere(lock::isHeldByCurrentThread).get());
    assertFalse(elsewhere(() -> lock.tryLock(100, MILLISECONDS)).get());
    assertFalse(elsewhere(() -> lock.tryLock(-1, MILLISECONDS)).get());
    elsewhere(() -> assertThrows(IllegalMonitorStateException.class, lock::unlock)).get();
    assertTrue(lock.isHeldByCurrentThread());
  }

  @Test
  void threadsExcludeEachOther() throws Exception {
    List<FutureTask<Object>> workers = Stream.generate(() -> elsewhere(() -> {
      for (int i = 0; i < 25; i++) {
        lock.lock();
        int seen = unguarded;
        Thread.sleep(1);
        unguarded = seen + 1;
        lock.unlock();
      }
      return null;
    })).limit(8).toList();
    for (Future<?> worker : workers) {
      worker.get();
    }
    assertEquals(200, unguarded);
  }

  @Test
  void anInterruptEndsLockInterruptiblyAndItsPlaceInTheQueue() throws Exception {
    lock.lock();
    Future<?> waiter = elsewhere(() -> {
      lock.lockInterruptibly();
      return null;
    });
    awaitWaiters(1);
    waiter.cancel(true);
    awaitWaiters(0);

    Thread.currentThread().interrupt();
    assertThrows(InterruptedException.class, lock::lockInterruptibly);
    assertEquals(1, lock.getHoldCount());
  }

  @Test
  void lockAndUnlockGoOnThroughAnInterruptAndKeepIt() throws Exception {
    lock.lock();
    Future<Boolean> interrupted = elsewhere(() -> {
      Thread.currentThread().interrupt();
      lock.lock();
      lock.unlock();
      return Thread.interrupted();
    });
    awaitWaiters(1);
    lock.unlock();
    assertTrue(interrupted.get());
    assertEquals(0, state(name).getHolderCount());
  }

  @Test
  void aLostLockIsNotReentered() throws Exception {
    lock.lock();
    forceRelease();
    lock.hold().lost().get();
    assertThrows(LockLostException.class, lock::lock);
    assertThrows(LockLostException.class, lock::unlock);
    assertEquals(0, lock.getHoldCount());
  }

  @Test
  void aThreadThatSeesItsLossAndSkipsUnlockCanLockAgain() throws Exception {
    lock.lock();
    Hold first = lock.hold();
    forceRelease();
    first.lost().get();
    assertFalse(lock.isHeldByCurrentThread());

    lock.lock();
    assertTrue(lock.hold().fence() > first.fence());
    lock.unlock();
    assertEquals(0, state(name).getHolderCount());
  }

  @Test
  void anyoneSeesThatItIsLockedAndMayForceItOpen() throws Exception {
    assertFalse(lock.isLocked());
    assertEquals(-2, lock.remainTimeToLive());
    assertFalse(lock.forceUnlock());
    lock.lock();
    assertTrue(elsewhere(lock::isLocked).get());
    assertTrue(elsewhere(lock::remainTimeToLive).get() > 0);

    assertTrue(elsewhere(lock::forceUnlock).get());
    assertFalse(lock.isLocked());
    assertThrows(LockLostException.class, lock::unlock);
  }

  @Test
  void aThreadThatForcesItsOwnLockOpenStartsAfresh() {
    lock.lock();
    lock.lock();
    long fence = lock.hold().fence();
    Thread.currentThread().interrupt();
    assertTrue(lock.forceUnlock());
    assertTrue(Thread.interrupted());
    lock.lock();
    assertEquals(1, lock.getHoldCount());
    assertTrue(lock.hold().fence() > fence);
  }

  @Test
  void eachModeSeesAndForcesOnlyItsOwnHolders() throws Exception {
    BrokerLock reading = client.getReadWriteLock(name).readLock();
    reading.lock();
    assertTrue(elsewhere(reading::tryLock).get());
    assertTrue(reading.isLocked());
    assertFalse(lock.isLocked());
    assertFalse(lock.forceUnlock());
    assertTrue(reading.forceUnlock());
    assertEquals(0, state(name).getHolderCount());
  }

  @Test
  void aWriterMayDowngradeAndAReaderMayNotUpgrade() throws Exception {
    BrokerReadWriteLock both = client.getReadWriteLock(name);
    both.writeLock().lock();
    assertTrue(lock.isHeldByCurrentThread());
    assertFalse(elsewhere(both.readLock()::tryLock).get());
    both.readLock().lock();
    both.writeLock().unlock();

    assertTrue(elsewhere(both.readLock()::tryLock).get());
    assertFalse(elsewhere(both.writeLock()::tryLock).get());
    assertEquals(Status.Code.FAILED_PRECONDITION,
        assertThrows(LockbrokerException.class, both.writeLock()::lock).code());
  }
}
