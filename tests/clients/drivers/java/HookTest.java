import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static lockbroker.LockEvent.Kind.GRANTED;
import static lockbroker.LockEvent.Kind.LOST;
import static lockbroker.LockEvent.Kind.NOT_GRANTED;
import static lockbroker.LockEvent.Kind.RELEASED;
import static lockbroker.LockEvent.Kind.WAITING;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Status;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import lockbroker.Hold;
import lockbroker.HoldMode;
import lockbroker.LockBusyException;
import lockbroker.LockClient;
import lockbroker.LockEvent;
import lockbroker.LockLostException;
import lockbroker.LockOptions;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** The hook hears of each acquire, once and in order, though it throws every time. */
class HookTest extends AgainstBroker {
  private final BlockingQueue<LockEvent> events = new LinkedBlockingQueue<>();
  private volatile Thread waiter;
  private final LockClient hooked = LockClient.builder().onEvent(event -> {
    if (event.kind() == WAITING) {
      waiter = Thread.currentThread();
    }
    events.add(event);
    throw new IllegalStateException("a faulty hook");
  }).build();

  @AfterEach
  void closeHooked() {
    hooked.close();
  }

  /** The last of the next events, which must be of these kinds and of one acquire. */
  private LockEvent expect(LockEvent.Kind... kinds) throws InterruptedException {
    LockEvent last = null;
    for (LockEvent.Kind kind : kinds) {
      LockEvent event = events.take();
      assertEquals(kind, event.kind());
      assertEquals(name, event.name());
      assertTrue(last == null || last.id() == event.id());
      last = event;
    }
    return last;
  }

  @Test
  void aHoldIsTimed() throws Exception {
    hooked.getOrLoad(name + ":value", Optional::empty); // a load is no lock
    Hold hold = hooked.lock(name, LockOptions.defaults().shared());
    assertEquals(Thread.currentThread(), waiter);
    Thread.sleep(20);
    hold.close();
    LockEvent released = expect(WAITING, GRANTED, RELEASED);
    assertEquals(hold.fence(), released.fence());
    assertEquals(HoldMode.SHARED, released.mode());
    assertTrue(released.held().toMillis() >= 20);
    assertNull(released.cause());
  }

  @Test
  void aWaitThatFailsHasItsCause() throws Exception {
    client.lock(name);
    assertThrows(LockBusyException.class,
        () -> hooked.lock(name, LockOptions.defaults().waitAtMost(Duration.ofMillis(50))));
    LockEvent refused = expect(WAITING, NOT_GRANTED);
    assertInstanceOf(LockBusyException.class, refused.cause());
    assertTrue(refused.waited().toMillis() >= 40);
    hooked.lockAsync(name).cancel(false);
    assertEquals(Status.Code.CANCELLED, expect(WAITING, NOT_GRANTED).cause().code());
  }

  @Test
  void aLossIsNotAlsoARelease() throws Exception {
    Hold hold = hooked.lock(name);
    forceRelease();
    assertTrue(expect(WAITING, GRANTED, LOST).cause().getMessage().contains("force"));
    assertThrows(LockLostException.class, hold::close);
    hooked.lock(name).close();
    expect(WAITING, GRANTED, RELEASED);
  }

  @Test
  void aFixedLeaseEndsWhenItRunsOutOrTheClientCloses() throws Exception {
    hooked.getLock(name).lock(300, MILLISECONDS);
    expect(WAITING, GRANTED, RELEASED);
    hooked.getLock(name).lock(60_000, MILLISECONDS);
    hooked.close();
    expect(WAITING, GRANTED, RELEASED);
  }
}
