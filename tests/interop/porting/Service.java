import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RReadWriteLock;
import org.redisson.api.RSemaphore;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Every call that docs/migrating.md calls "the same". Its assertions must hold on both sides. */
public final class Service {
  private final RedissonClient client;
  private final RedissonClient other;

  private Service(String address) {
    client = connect(address);
    other = connect(address);
  }

  private static RedissonClient connect(String address) {
    Config config = new Config();
    config.useSingleServer().setAddress("redis://" + address);
    return Redisson.create(config);
  }

  public static void main(String[] arguments) {
    try {
      new Service(arguments[0]).run();
      System.exit(0);
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }

  private void run() throws Exception {
    reentersThroughEveryForm(client.getLock(newName()));
    reentersThroughEveryForm(client.getFairLock(newName()));
    aFixedLeaseRunsOut();
    anyoneMayForceItOpen();
    readersShare();
    aMultiLockTakesAllOrNone();
    permitsAreCounted();
  }

  private static String newName() {
    return "ported:" + UUID.randomUUID();
  }

  private static <T> T elsewhere(Callable<T> work) throws InterruptedException, ExecutionException {
    FutureTask<T> task = new FutureTask<>(work);
    new Thread(task).start();
    return task.get();
  }

  private static boolean refusesUnlock(RLock lock) {
    try {
      lock.unlock();
      return false;
    } catch (IllegalMonitorStateException expected) {
      return true;
    }
  }

  private void reentersThroughEveryForm(RLock lock) throws Exception {
    assert !lock.isLocked() && lock.remainTimeToLive() == -2 && lock.getHoldCount() == 0;
    assert lock.tryLock(3, 600, SECONDS);
    assert lock.remainTimeToLive() > 500_000 && lock.remainTimeToLive() <= 600_000;
    assert lock.tryLock(3, 600, SECONDS);
    lock.lock(600, SECONDS);
    lock.lockInterruptibly(600, SECONDS);
    lock.lock();
    lock.lockInterruptibly();
    assert lock.tryLock() && lock.tryLock(3, SECONDS) && lock.tryLock(3, -1, SECONDS);
    assert lock.getHoldCount() == 9 && lock.isHeldByCurrentThread();
    assert elsewhere(() -> lock.isLocked() && !lock.isHeldByCurrentThread() && !lock.tryLock()
        && refusesUnlock(lock));
    for (int count = 9; count > 0; count--) {
      assert other.getLock(lock.getName()).isLocked();
      if (lock.isHeldByCurrentThread()) {
        lock.unlock();
      }
    }
    assert !lock.isLocked();
  }

  private void aFixedLeaseRunsOut() throws Exception {
    RLock lock = client.getLock(newName());
    lock.lock(1, SECONDS);
    assert other.getLock(lock.getName()).tryLock(60, SECONDS);
    assert !lock.isHeldByCurrentThread() && refusesUnlock(lock);
    assert !lock.tryLock(50, MILLISECONDS);
  }

  private void anyoneMayForceItOpen() {
    RLock lock = client.getLock(newName());
    assert !lock.forceUnlock();
    other.getLock(lock.getName()).lock();
    assert lock.forceUnlock() && lock.tryLock();
  }

  private void readersShare() {
    String name = newName();
    RReadWriteLock ours = client.getReadWriteLock(name);
    RReadWriteLock theirs = other.getReadWriteLock(name);
    assert ours.writeLock().tryLock() && !theirs.readLock().tryLock();
    assert ours.readLock().tryLock();
    ours.writeLock().unlock();
    assert theirs.readLock().isLocked() && !theirs.writeLock().isLocked();
    assert !theirs.writeLock().tryLock() && theirs.readLock().tryLock();
    ours.readLock().unlock();
    theirs.readLock().unlock();
    assert theirs.writeLock().tryLock();
  }

  private void aMultiLockTakesAllOrNone() throws Exception {
    RLock first = client.getLock(newName());
    RLock second = client.getLock(newName());
    RLock both = client.getMultiLock(first, second);
    other.getLock(second.getName()).lock();
    assert !both.tryLock() && !first.isLocked();
    other.getLock(second.getName()).unlock();
    first.lock();
    assert both.tryLock(60, SECONDS) && second.isHeldByCurrentThread();
    both.unlock();
    assert first.isHeldByCurrentThread() && !second.isLocked();
  }

  private void permitsAreCounted() throws Exception {
    String name = newName();
    RSemaphore ours = client.getSemaphore(name);
    RSemaphore theirs = other.getSemaphore(name);
    assert ours.trySetPermits(3) && !ours.trySetPermits(9);
    theirs.trySetPermits(3);
    ours.acquire();
    assert ours.tryAcquire(2) && theirs.availablePermits() == 0;
    assert !theirs.tryAcquire() && !theirs.tryAcquire(Duration.ofMillis(50));
    ours.release(2);
    assert theirs.availablePermits() == 2 && theirs.tryAcquire(2, Duration.ofSeconds(60));
    ours.release();
    assert ours.availablePermits() == 1;
  }
}
