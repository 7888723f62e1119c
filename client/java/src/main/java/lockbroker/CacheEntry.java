package lockbroker;

import java.util.Optional;

/**
 * What is cached at a key.
 *
 * @param value empty if a loader found that no such thing exists
 */
public record CacheEntry(Optional<byte[]> value) {}
