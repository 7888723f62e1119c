package lockbroker;

import java.time.Duration;
import java.util.Optional;

/** A loader's value, and how to store it. Immutable: each method returns a changed copy. */
public final class Loaded {
  /** Computes a value for {@link LockClient#getOrCompute}. */
  @FunctionalInterface
  public interface Source<E extends Exception> {
    Loaded load() throws E;
  }

  final Optional<byte[]> value;
  /** Zero takes that of the call's options. */
  final long ttlMs;
  final boolean store;

  Loaded(Optional<byte[]> value, long ttlMs, boolean store) {
    this.value = value;
    this.ttlMs = ttlMs;
    this.store = store;
  }

  /** A value, kept for as long as the call's options say. */
  public static Loaded of(byte[] value) {
    return new Loaded(Optional.of(value), 0, true);
  }

  /** No such thing exists. That is cached too. */
  public static Loaded absent() {
    return new Loaded(Optional.empty(), 0, true);
  }

  /** How long this value is kept. With zero or less it has expired already, and is not stored. */
  public Loaded ttl(Duration ttl) {
    return ttl.isNegative() || ttl.isZero()
        ? unstored() : new Loaded(value, LoadOptions.ttlMillis(ttl), store);
  }

  public Loaded neverExpires() {
    return new Loaded(value, LoadOptions.NEVER_EXPIRES, store);
  }

  /** Only this caller gets the value. One of those who wait for it runs its own loader. */
  public Loaded unstored() {
    return new Loaded(value, ttlMs, false);
  }
}
