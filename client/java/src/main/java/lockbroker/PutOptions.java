package lockbroker;

import java.time.Duration;
import lockbroker.v1.PutRequest;

/** How to store a value. Immutable: each method returns a changed copy. */
public final class PutOptions {
  private static final PutOptions DEFAULTS = new PutOptions(PutRequest.newBuilder());

  final PutRequest request;

  private PutOptions(PutRequest.Builder request) {
    this.request = request.build();
  }

  /** Replaces what is there, for the broker's {@code cache.ttl}. */
  public static PutOptions defaults() {
    return DEFAULTS;
  }

  /** As {@link LoadOptions#ttl}. */
  public PutOptions ttl(Duration ttl) {
    return new PutOptions(request.toBuilder().setTtlMs(LoadOptions.ttlMillis(ttl)));
  }

  public PutOptions neverExpires() {
    return new PutOptions(request.toBuilder().setTtlMs(LoadOptions.NEVER_EXPIRES));
  }

  /** Keeps the value for this long after its TTL, for loads that accept a stale one. */
  public PutOptions stale(Duration window) {
    return new PutOptions(request.toBuilder().setStaleMs(LoadOptions.staleMillis(window)));
  }

  /** Leaves a value that is already there. */
  public PutOptions ifAbsent() {
    return new PutOptions(request.toBuilder().setIfAbsent(true));
  }
}
