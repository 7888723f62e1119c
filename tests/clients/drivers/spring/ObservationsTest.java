import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationHandler;
import io.micrometer.observation.ObservationRegistry;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import lockbroker.BrokerLock;
import lockbroker.Hold;
import lockbroker.LockLostException;
import org.junit.jupiter.api.Test;

class ObservationsTest extends InApplication {
  private final List<String> seen = new CopyOnWriteArrayList<>();

  @Test
  void waitsHoldsAndLossesAreObservedUnderTheirCaller() throws Exception {
    MeterRegistry meters = CONTEXT.getBean(MeterRegistry.class);
    ObservationRegistry registry = CONTEXT.getBean(ObservationRegistry.class);
    registry.observationConfig().observationHandler(new ObservationHandler<>() {
      @Override
      public boolean supportsContext(Observation.Context context) {
        return context.getName().startsWith("lockbroker.");
      }

      @Override
      public void onStop(Observation.Context context) {
        if (context.getHighCardinalityKeyValue("lock").getValue().equals(name)) {
          seen.add(context.getName() + " "
              + context.getLowCardinalityKeyValue("outcome").getValue() + " in "
              + context.getParentObservation().getContextView().getName());
        }
      }
    });
    Observation.createNotStarted("request", registry).observeChecked(this::lockThreeTimes);
    eventually(() -> seen.size() == 5);
    assertEquals(List.of("lockbroker.hold lost in request", "lockbroker.hold released in request",
        "lockbroker.wait busy in request", "lockbroker.wait granted in request",
        "lockbroker.wait granted in request"), seen.stream().sorted().toList());
    eventually(() -> meters.find("lockbroker.hold.lost").counter() != null
        && meters.find("lockbroker.hold").tags("outcome", "released").timer() != null);
  }

  private void lockThreeTimes() throws Exception {
    client.lock(name).close();
    Hold hold = client.lock(name);
    assertEquals("orders", OTHER.inspect(name).holders().get(0).owner().program());
    BrokerLock lock = client.getLock(name);
    assertFalse(lock.tryLock());
    lock.forceUnlock();
    hold.lost().get();
    assertThrows(LockLostException.class, hold::close);
  }
}
