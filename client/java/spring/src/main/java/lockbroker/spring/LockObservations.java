package lockbroker.spring;

import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationRegistry;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import lockbroker.LockBusyException;
import lockbroker.LockEvent;

/** Turns the client's events into one observation for each wait, and one for each hold. */
final class LockObservations implements Consumer<LockEvent> {
  private static final Observation.Event LOST = Observation.Event.of("lost");

  /** An acquire's wait or hold, and what its caller was doing. */
  private record Open(Observation observation, Observation parent) {}

  private final ObservationRegistry registry;
  private final Map<Long, Open> open = new ConcurrentHashMap<>();

  LockObservations(ObservationRegistry registry) {
    this.registry = registry;
  }

  @Override
  public void accept(LockEvent event) {
    if (event.kind() == LockEvent.Kind.WAITING) {
      start("lockbroker.wait", event, registry.getCurrentObservation());
      return;
    }
    Open ended = open.remove(event.id());
    Observation observation = ended.observation;
    if (event.kind() == LockEvent.Kind.LOST) {
      observation.event(LOST);
    }
    boolean busy = event.cause() instanceof LockBusyException;
    if (event.cause() != null && !busy) {
      observation.error(event.cause());
    }
    observation.lowCardinalityKeyValue("outcome", busy ? "busy" : tag(event.kind())).stop();
    if (event.kind() == LockEvent.Kind.GRANTED) {
      start("lockbroker.hold", event, ended.parent);
    }
  }

  private void start(String name, LockEvent event, Observation parent) {
    Observation observation = Observation.createNotStarted(name, registry)
        .parentObservation(parent)
        .lowCardinalityKeyValue("mode", tag(event.mode()))
        .highCardinalityKeyValue("lock", event.name());
    open.put(event.id(), new Open(observation, parent));
    observation.start();
  }

  private static String tag(Enum<?> value) {
    return value.name().toLowerCase(Locale.ROOT);
  }
}
