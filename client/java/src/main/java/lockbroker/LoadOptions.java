package lockbroker;

import java.time.Duration;
import lockbroker.v1.GetOrLoadRequest;

/** How to load a cached value. Immutable: each method returns a changed copy. */
public final class LoadOptions {
  static final long NEVER_EXPIRES = -1;
  private static final LoadOptions DEFAULTS =
      new LoadOptions(GetOrLoadRequest.getDefaultInstance(), 0);

  final GetOrLoadRequest request;
  final long ttlMs;

  private LoadOptions(GetOrLoadRequest request, long ttlMs) {
    this.request = request;
    this.ttlMs = ttlMs;
  }

  /** The broker's {@code cache.wait} and {@code cache.ttl}. */
  public static LoadOptions defaults() {
    return DEFAULTS;
  }

  /** Limits the wait for another caller's load. */
  public LoadOptions waitAtMost(Duration wait) {
    return new LoadOptions(request.toBuilder().setWaitMs(LockOptions.millis(wait)).build(), ttlMs);
  }

  /**
   * How long the value is kept. It is rounded up to a millisecond.
   *
   * @throws IllegalArgumentException if it is zero or less
   */
  public LoadOptions ttl(Duration ttl) {
    return new LoadOptions(request, ttlMillis(ttl));
  }

  /** Keeps the value until it is invalidated, or Redis evicts it. */
  public LoadOptions neverExpires() {
    return new LoadOptions(request, NEVER_EXPIRES);
  }

  /**
   * For this long after its TTL, the old value is served while one caller reloads it, and if that
   * reload fails. Nothing stale is served after an invalidation.
   */
  public LoadOptions stale(Duration window) {
    return new LoadOptions(request.toBuilder().setStaleMs(staleMillis(window)).build(), ttlMs);
  }

  static long ttlMillis(Duration ttl) {
    if (ttl.isNegative() || ttl.isZero()) {
      throw new IllegalArgumentException(
          "ttl must be above zero, not " + ttl + "; to keep a value for good, use neverExpires()");
    }
    return roundedUp(ttl);
  }

  static long staleMillis(Duration window) {
    if (window.isNegative()) {
      throw new IllegalArgumentException("stale must be zero or more, not " + window);
    }
    return roundedUp(window);
  }

  private static long roundedUp(Duration duration) {
    return duration.getSeconds() >= Long.MAX_VALUE / 1000
        ? Long.MAX_VALUE : duration.plusNanos(999_999).toMillis();
  }
}
