import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import lockbroker.LoadOptions;
import lockbroker.Loaded;
import org.junit.jupiter.api.Test;

/** What only Java's loaders can do. */
class CacheTest extends AgainstBroker {
  private static final byte[] VALUE = {0, -1};
  private static final LoadOptions BRIEF = LoadOptions.defaults().ttl(Duration.ofMillis(1));

  @Test
  void aLoadersOwnTtlReplacesThatOfTheCall() throws Exception {
    client.getOrCompute(name, BRIEF, () -> Loaded.of(VALUE).neverExpires());
    client.getOrCompute(name + ":brief", LoadOptions.defaults().neverExpires(),
        () -> Loaded.absent().ttl(Duration.ofMillis(1)));
    Thread.sleep(20);
    assertArrayEquals(VALUE, client.get(name).orElseThrow().value().orElseThrow());
    assertTrue(client.get(name + ":brief").isEmpty());
  }

  @Test
  void aValueThatIsNotToBeStoredReachesOnlyItsCaller() throws Exception {
    Loaded value = Loaded.of(VALUE);
    for (Loaded loaded : List.of(value.unstored(), value.ttl(Duration.ZERO))) {
      assertSame(VALUE, client.getOrCompute(name, LoadOptions.defaults(), () -> loaded).get());
      assertTrue(client.get(name).isEmpty());
    }
  }

  @Test
  void aStaleValueHidesAnExceptionButNotAnError() throws Exception {
    LoadOptions options = BRIEF.stale(Duration.ofMinutes(5));
    client.getOrLoad(name, options, () -> Optional.of(VALUE));
    Thread.sleep(20);
    assertThrows(StackOverflowError.class, () -> client.getOrLoad(name, options, () -> {
      throw new StackOverflowError();
    }));
    assertArrayEquals(VALUE, client.getOrLoad(name, options, () -> {
      throw new IllegalStateException("\ud83d is half of a character. ".repeat(9000));
    }).orElseThrow());
  }
}
