import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Status;
import java.lang.reflect.Proxy;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.Phaser;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeoutException;
import java.util.stream.IntStream;
import lockbroker.BrokerInfo;
import lockbroker.BrokerLock;
import lockbroker.BrokerSemaphore;
import lockbroker.BrokerUnavailableException;
import lockbroker.Hold;
import lockbroker.HoldMode;
import lockbroker.LockBusyException;
import lockbroker.LockClient;
import lockbroker.LockInfo;
import lockbroker.LockLostException;
import lockbroker.LockOptions;
import lockbroker.LockbrokerException;
import org.junit.jupiter.api.Test;

/** What the conformance suite cannot reach: futures, callbacks and sizes. */
class LockClientTest extends AgainstBroker {
  private static final LockOptions LASTING = LockOptions.defaults().lease(Duration.ofMinutes(2));

  private static Throwable failureOf(Future<?> future) {
    return assertThrows(ExecutionException.class, future::get).getCause();
  }

  @Test
  void futuresLockAndRelease() throws Exception {
    Hold first = client.lockAsync(name).get();
    assertInstanceOf(LockBusyException.class,
        failureOf(client.lockAsync(name, LockOptions.defaults().waitAtMost(Duration.ZERO))));
    CompletableFuture<Hold> second = client.lockAsync(name);
    first.releaseAsync().get();
    first.close();
    assertFalse(first.isValid());
    assertTrue(second.get().fence() > first.fence());
    assertFalse(first.lost().isDone());
  }

  @Test
  void aFutureThatTimesOutLeavesTheQueue() throws Exception {
    client.lock(name);
    CompletableFuture<Hold> waiter = client.lockAsync(name);
    awaitWaiters(1);
    assertInstanceOf(TimeoutException.class, failureOf(waiter.orTimeout(1, MILLISECONDS)));
    awaitWaiters(0);
  }

  @Test
  void cancelsThatRaceTheirGrantsLeakNothing() throws Exception {
    for (int i = 0; i < 100; i++) {
      CompletableFuture<Hold> attempt = client.lockAsync(name, LASTING);
      Thread.sleep(i % 3);
      if (!attempt.cancel(false)) {
        attempt.join().close();
      }
    }
    client.lock(name).close();
    assertEquals(0, state(name).getHolderCount());
  }

  @Test
  void blockedCallbacksHoldUpNeitherOtherCallbacksNorLosses() throws Exception {
    Hold writer = client.lock(name);
    Semaphore gate = new Semaphore(0);
    Phaser entered = new Phaser(10);
    for (int i = 0; i < 10; i++) {
      client.lockAsync(name, LockOptions.defaults().shared()).thenRun(() -> {
        entered.arrive();
        gate.acquireUninterruptibly();
      });
    }
    awaitWaiters(10);
    writer.close();
    entered.awaitAdvanceInterruptibly(0);

    Hold brief = client.lock(name + ":brief", LASTING.maxHold(Duration.ofMillis(300)));
    assertTrue(brief.lost().get().getMessage().contains(name));
    assertInstanceOf(LockLostException.class, failureOf(brief.releaseAsync()));
    gate.release(10);
  }

  @Test
  void aBurstLargerThanOneRequestIsSplit() throws Exception {
    LockOptions labelled = LASTING.label("x".repeat(1000));
    List<CompletableFuture<Void>> cycles = IntStream.range(0, 5000)
        .mapToObj(i -> client.lockAsync(name + i, labelled).thenCompose(Hold::releaseAsync))
        .toList();
    for (Future<?> cycle : cycles) {
      cycle.get();
    }
    assertEquals(0, state(name + 4999).getHolderCount());
  }

  @Test
  void anOversizedValueReachesItsCallerUnstored() throws Exception {
    Hold bystander = client.lock(name + ":bystander");
    for (int size : new int[] {5 << 20, (3 << 20) + 1}) { // too large for gRPC; for the broker
      assertEquals(size, client.getOrLoad(name, () -> Optional.of(new byte[size])).get().length);
    }
    byte[] small = {0, -1};
    assertArrayEquals(small, client.getOrLoad(name, () -> Optional.of(small)).orElseThrow());
    assertArrayEquals(small, client.getOrLoad(name, Optional::empty).orElseThrow());
    bystander.close();
  }

  @Test
  void inspectAndStatusGivePlainValues() throws Exception {
    Hold hold = client.lock(name, LockOptions.defaults().semaphore(3, 2));
    LockInfo.Party holder = client.inspect(name).holders().get(0);
    assertEquals(List.of(hold.fence(), HoldMode.SEMAPHORE, 2),
        List.of(holder.fence(), holder.mode(), holder.permits()));
    assertEquals("org.junit.platform.console.ConsoleLauncher", holder.owner().program());
    BrokerInfo broker = client.status(Duration.ofSeconds(30));
    assertTrue(broker.granting());
    assertEquals(holder.broker(), broker.id());
    assertTrue(broker.redis().contains("127.0.0.1"));
  }

  @Test
  void anApplicationCanMockItAndThrowItsExceptions() {
    for (Class<?> type : List.of(Hold.class, BrokerLock.class, BrokerSemaphore.class)) {
      assertTrue(type.isInterface());
    }
    for (LockbrokerException error : List.of(new LockBusyException("a"), new LockLostException("b"),
        new BrokerUnavailableException("c"), new LockbrokerException("d"))) {
      LockClient mock = (LockClient) Proxy.newProxyInstance(
          getClass().getClassLoader(), new Class<?>[] {LockClient.class}, (self, method, given) -> {
            throw error;
          });
      assertEquals(error, assertThrows(LockbrokerException.class, () -> mock.lock(name)));
    }
  }

  @Test
  void closingEndsHoldsWaitsWatchesAndLaterCalls() throws Exception {
    Hold hold = client.lock(name);
    List<Future<?>> calls = new ArrayList<>(List.of(client.lockAsync(name)));
    Future<?> watch = client.observe(name, leader -> { });
    client.close();
    calls.add(client.lockAsync(name));
    assertFalse(hold.isValid());
    watch.get();
    for (Future<?> call : calls) {
      assertEquals(Status.Code.CANCELLED,
          assertInstanceOf(LockbrokerException.class, failureOf(call)).code());
    }
  }
}
