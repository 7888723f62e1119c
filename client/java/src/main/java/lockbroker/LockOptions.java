package lockbroker;

import java.time.Duration;
import java.util.List;
import lockbroker.v1.AcquireRequest;
import lockbroker.v1.LockMode;

/** How to take a lock. Immutable: each method returns a changed copy. */
public final class LockOptions {
  private static final LockOptions DEFAULTS =
      new LockOptions(AcquireRequest.newBuilder().setWaitMs(-1), false);

  final AcquireRequest request;
  /** Whether the request's {@code sticky} overrides the client's default. */
  final boolean saysSticky;

  private LockOptions(AcquireRequest.Builder request, boolean saysSticky) {
    this.request = request.build();
    this.saysSticky = saysSticky;
  }

  /** An exclusive lock, waited for without limit. */
  public static LockOptions defaults() {
    return DEFAULTS;
  }

  /** Limits the time in the queue. Zero or less tries once. */
  public LockOptions waitAtMost(Duration wait) {
    return with(request.toBuilder().setWaitMs(millis(wait)));
  }

  /** Takes a read lock. */
  public LockOptions shared() {
    return with(request.toBuilder().setMode(LockMode.LOCK_MODE_SHARED));
  }

  /** Takes some of the permits of a semaphore. */
  public LockOptions semaphore(int capacity, int permits) {
    return with(request.toBuilder()
        .setMode(LockMode.LOCK_MODE_SEMAPHORE).setCapacity(capacity).setPermits(permits));
  }

  /** Takes more locks in the same hold: all or none. */
  public LockOptions also(String... names) {
    return with(request.toBuilder().addAllExtraNames(List.of(names)));
  }

  /** Lets holds with the same key in together. Make it random for each task. */
  public LockOptions reentryKey(String key) {
    return with(request.toBuilder().setReentryKey(key));
  }

  /** Shown to whoever inspects or watches the lock. */
  public LockOptions label(String label) {
    return with(request.toBuilder().setLabel(label));
  }

  /** How long the lock outlives its last renewal. The broker renews it either way. */
  public LockOptions lease(Duration lease) {
    return with(request.toBuilder().setLeaseMs(millis(lease)));
  }

  /** Ends the hold this long after its grant, even if its holder hangs. */
  public LockOptions maxHold(Duration limit) {
    return with(request.toBuilder().setMaxHoldMs(millis(limit)));
  }

  /**
   * Lets the broker keep the lock and lend it to its own callers, which saves trips to Redis.
   * Callers of different brokers are then not served in strict arrival order.
   */
  public LockOptions sticky() {
    return sticky(true);
  }

  /** Overrides {@link ClientBuilder#sticky}, either way. */
  public LockOptions sticky(boolean sticky) {
    return new LockOptions(request.toBuilder().setSticky(sticky), true);
  }

  private LockOptions with(AcquireRequest.Builder changed) {
    return new LockOptions(changed, saysSticky);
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
