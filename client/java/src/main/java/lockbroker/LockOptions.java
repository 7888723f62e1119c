package lockbroker;

import java.time.Duration;
import java.util.List;
import lockbroker.v1.AcquireRequest;
import lockbroker.v1.LockMode;

/** How to take a lock. Immutable: each method returns a changed copy. */
public final class LockOptions {
  private static final LockOptions DEFAULTS =
      new LockOptions(AcquireRequest.newBuilder().setWaitMs(-1));

  final AcquireRequest request;

  private LockOptions(AcquireRequest.Builder request) {
    this.request = request.build();
  }

  /** An exclusive lock, waited for without limit. */
  public static LockOptions defaults() {
    return DEFAULTS;
  }

  /** Limits the time in the queue. Zero or less tries once. */
  public LockOptions waitAtMost(Duration wait) {
    return new LockOptions(request.toBuilder().setWaitMs(millis(wait)));
  }

  /** Takes a read lock. */
  public LockOptions shared() {
    return new LockOptions(request.toBuilder().setMode(LockMode.LOCK_MODE_SHARED));
  }

  /** Takes some of the permits of a semaphore. */
  public LockOptions semaphore(int capacity, int permits) {
    return new LockOptions(request.toBuilder()
        .setMode(LockMode.LOCK_MODE_SEMAPHORE).setCapacity(capacity).setPermits(permits));
  }

  /** Takes more locks in the same hold: all or none. */
  public LockOptions also(String... names) {
    return new LockOptions(request.toBuilder().addAllExtraNames(List.of(names)));
  }

  /** Lets holds with the same key in together. Make it random for each task. */
  public LockOptions reentryKey(String key) {
    return new LockOptions(request.toBuilder().setReentryKey(key));
  }

  /** Shown to whoever inspects or watches the lock. */
  public LockOptions label(String label) {
    return new LockOptions(request.toBuilder().setLabel(label));
  }

  /** How long the lock outlives its last renewal. The broker renews it either way. */
  public LockOptions lease(Duration lease) {
    return new LockOptions(request.toBuilder().setLeaseMs(millis(lease)));
  }

  /** Ends the hold this long after its grant, even if its holder hangs. */
  public LockOptions maxHold(Duration limit) {
    return new LockOptions(request.toBuilder().setMaxHoldMs(millis(limit)));
  }

  /** Rounds up, since zero has a meaning of its own in every field. */
  static int millis(Duration duration) {
    if (duration.isNegative()) {
      return 0;
    }
    return duration.getSeconds() >= Integer.MAX_VALUE / 1000
        ? Integer.MAX_VALUE : (int) ((duration.toNanos() + 999_999) / 1_000_000);
  }
}
