import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import lockbroker.Hold;
import lockbroker.Leader;
import lockbroker.LockBusyException;
import lockbroker.LockClient;
import lockbroker.LockInfo;
import lockbroker.LockOptions;

/** What docs/migrating.md offers for the calls of Redisson's that are not "the same". */
public final class Replacements {
  private static final LockOptions ONCE = LockOptions.defaults().waitAtMost(Duration.ZERO);
  private static final LockClient CLIENT = LockClient.create();

  private Replacements() {}

  public static void main(String[] arguments) throws Exception {
    holdsReenterOnlyByKey();
    aPermitExpires();
    theSmallestSizeAppliesAndALockDrains();
    othersSeeTheHolderAndItsEnd();
    aRateIsLimited();
  }

  private static boolean isBusy(String name, LockOptions options) {
    return CLIENT.lockAsync(name, options)
        .handle((hold, refusal) -> refusal instanceof LockBusyException).join();
  }

  private static void holdsReenterOnlyByKey() {
    LockOptions keyed = ONCE.reentryKey("task");
    long fence = CLIENT.lockAsync("async", keyed).join().fence();
    assert isBusy("async", ONCE) && CLIENT.lockAsync("async", keyed).join().fence() == fence;
  }

  private static void aPermitExpires() throws Exception {
    LockOptions permit = LockOptions.defaults().semaphore(1, 1);
    Hold first = CLIENT.lock("expirable", permit.maxHold(Duration.ofMillis(500)));
    CLIENT.lock("expirable", permit);
    assert !first.isValid();
  }

  private static void theSmallestSizeAppliesAndALockDrains() throws Exception {
    assert CLIENT.getSemaphore("sized", 1).tryAcquire();
    assert !CLIENT.getSemaphore("sized", 2).tryAcquire() && isBusy("sized", ONCE);
    CLIENT.getSemaphore("sized", 1).release();
    Hold drained = CLIENT.lock("sized");
    assert !CLIENT.getSemaphore("sized", 2).tryAcquire();
    drained.close();
    assert CLIENT.getSemaphore("sized", 2).tryAcquire(2);
  }

  private static void othersSeeTheHolderAndItsEnd() throws Exception {
    Hold hold = CLIENT.lock("watched");
    LockInfo.Party holder = CLIENT.inspect("watched").holders().get(0);
    assert holder.fence() == hold.fence() && holder.owner().task().contains("main") : holder;
    BlockingQueue<Optional<Leader>> seen = new LinkedBlockingQueue<>();
    CLIENT.observe("watched", seen::add);
    assert seen.take().orElseThrow().fence() == hold.fence();
    CLIENT.getLock("watched").forceUnlock();
    hold.lost().join();
    assert seen.take().isEmpty();
  }

  private static void aRateIsLimited() throws Exception {
    int passed = 0;
    try {
      for (; passed < 20; passed++) {
        limit(CLIENT);
      }
    } catch (LockBusyException expected) {
      CLIENT.close();
    }
    assert passed == 10 : passed;
  }

  private static void limit(LockClient client) throws InterruptedException {
    // The manual's rate limit goes here.
  }
}
