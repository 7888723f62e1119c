package lockbroker;

import java.time.Duration;
import lockbroker.v1.GetOrLoadRequest;

/** How to load a cached value. Immutable: each method returns a changed copy. */
public final class LoadOptions {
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

  /** How long the loaded value is kept. */
  public LoadOptions ttl(Duration ttl) {
    return new LoadOptions(request, ttl.plusNanos(999_999).toMillis());
  }
}
