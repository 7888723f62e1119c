package lockbroker;

import java.util.Optional;

/** Computes a value for {@link LockClient#getOrLoad}. */
@FunctionalInterface
public interface Loader<E extends Exception> {
  /** Returns the value, or nothing if no such thing exists. Both answers are cached. */
  Optional<byte[]> load() throws E;
}
