import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import lockbroker.BrokerLock;
import lockbroker.Hold;
import lockbroker.HoldMode;
import lockbroker.LockBusyException;
import lockbroker.LockClient;
import lockbroker.LockLostException;
import lockbroker.LockOptions;
import lockbroker.LockbrokerException;
import lockbroker.spring.CurrentHold;
import lockbroker.spring.WithLock;
import lockbroker.spring.WithLockAutoConfiguration;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.BeanCreationException;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.DefaultTransactionStatus;
import reactor.core.publisher.Mono;

class WithLockTest extends InApplication {
  private static final List<String> ENDINGS = new CopyOnWriteArrayList<>();
  private static volatile String watched;

  private final Service service = CONTEXT.getBean(Service.class);

  interface Declared {
    @WithLock("#p0")
    <T> T declared(String lock, Callable<T> work) throws Exception;
  }

  static class Service implements Declared {
    @WithLock("#lock")
    public <T> T locked(Object lock, Callable<T> work) throws Exception {
      return work.call();
    }

    @Override
    public <T> T declared(String lock, Callable<T> work) throws Exception {
      return work.call();
    }

    @WithLock(name = "#lock + ':' + @environment.getProperty('spring.application.name')",
        waitAtMost = "${short-wait}")
    public void impatient(String lock) {}

    @WithLock(name = "#lock", mode = HoldMode.SHARED, waitAtMost = "0")
    public void read(String lock) {}

    @WithLock(name = "#lock", mode = HoldMode.SEMAPHORE, capacity = 2, waitAtMost = "0")
    public <T> T permitted(String lock, Callable<T> work) throws Exception {
      return work.call();
    }

    @WithLock(name = "#lock", sticky = true)
    public <T> T sticky(String lock, Callable<T> work) throws Exception {
      return work.call();
    }

    @WithLock("'lock:' + #misspelt")
    public void misspelt(String lock) {}

    @Transactional
    @WithLock("#lock")
    public <T> T lockedTransaction(String lock, Callable<T> work) throws Exception {
      return work.call();
    }

    @Transactional
    public <T> T transaction(Callable<T> work) throws Exception {
      return work.call();
    }

    @Async
    @WithLock("#lock")
    public CompletableFuture<String> later(String lock, CompletableFuture<String> result) {
      return result;
    }
  }

  /** Notes how each transaction ended, and whether the lock was held then. */
  @SuppressWarnings("serial")
  static class Ledger extends AbstractPlatformTransactionManager {
    @Override
    protected Object doGetTransaction() {
      return new Object();
    }

    @Override
    protected void doBegin(Object transaction, TransactionDefinition definition) {}

    @Override
    protected void doCommit(DefaultTransactionStatus status) {
      ENDINGS.add(isLocked(watched) ? "commit under the lock" : "commit");
    }

    @Override
    protected void doRollback(DefaultTransactionStatus status) {
      ENDINGS.add("rollback");
    }
  }

  @BeforeEach
  void watch() {
    watched = name;
    ENDINGS.clear();
  }

  private Object lose() throws Exception {
    OTHER.getLock(name).forceUnlock();
    return CurrentHold.get().lost().get();
  }

  @Test
  void itWaitsItsTurnAndRunsWithAHigherFence() throws Exception {
    Hold first = OTHER.lock(name);
    var fence = elsewhere(() -> service.locked(name, CurrentHold::fence));
    eventually(() -> OTHER.inspect(name).waiterCount() == 1);
    first.close();
    assertTrue(fence.get() > first.fence());
    assertFalse(isLocked(name));
    assertThrows(IllegalStateException.class, CurrentHold::fence);
  }

  @Test
  void anInterfaceMayCarryIt() throws Exception {
    assertTrue(service.declared(name, () -> isLocked(name)));
  }

  @Test
  void theMethodsExceptionPassesAndTheLockIsFreed() {
    assertThrows(IOException.class, () -> service.locked(name, () -> {
      throw new IOException();
    }));
    assertFalse(isLocked(name));
  }

  @Test
  void aWaitThatRunsOutThrows() throws Exception {
    Hold hold = OTHER.lock(name + ":orders");
    assertThrows(LockBusyException.class, () -> service.impatient(name));
    hold.close();
    service.impatient(name);
  }

  @Test
  void anInterruptEndsTheWaitAndIsKept() {
    Thread.currentThread().interrupt();
    assertThrows(LockbrokerException.class, () -> service.locked(name, () -> null));
    assertTrue(Thread.interrupted());
  }

  @Test
  void readersShareAndPermitsAreCounted() throws Exception {
    Hold reader = OTHER.lock(name, LockOptions.defaults().shared());
    service.read(name);
    reader.close();
    service.permitted(name, () -> service.permitted(name,
        () -> assertThrows(LockBusyException.class, () -> service.permitted(name, () -> null))));
  }

  @Test
  void itReentersWithTheThreadsOtherLocks() throws Exception {
    BrokerLock lock = client.getLock(name);
    lock.lock();
    long fence = lock.hold().fence();
    assertEquals(fence, service.sticky(name, () -> service.locked(name, CurrentHold::fence)));
    assertTrue(service.locked(List.of(name, name + ":2"), () -> isLocked(name + ":2")));
    service.read(name);
    assertTrue(lock.isHeldByCurrentThread());
    lock.unlock();
    assertFalse(isLocked(name));
  }

  @Test
  void aStickyOneExcludesOthersAndLetsThemInAfterwards() throws Exception {
    assertFalse(service.sticky(name, () -> OTHER.getLock(name).tryLock()));
    OTHER.lock(name).close();
  }

  static class StickyOrNot {
    @WithLock(name = "#lock", sticky = true)
    public void sticky(String lock) {}

    @WithLock("#lock")
    public void plain(String lock) {}
  }

  private static <T> T proxy(Class<T> type, InvocationHandler handler) {
    return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
  }

  @Test
  void onlyAStickyOneOverridesTheClientsDefault() {
    List<Object> overrides = new CopyOnWriteArrayList<>();
    BrokerLock watchedLock = proxy(BrokerLock.class, (self, method, arguments) -> {
      if (method.getName().equals("sticky")) {
        overrides.add(arguments[0]);
      }
      return method.invoke(client.getLock(name), arguments);
    });
    try (var context = new AnnotationConfigApplicationContext()) {
      context.getBeanFactory().registerSingleton("client", proxy(LockClient.class,
          (self, method, arguments) -> method.getName().equals("getLock")
              ? watchedLock : method.invoke(client, arguments)));
      context.register(WithLockAutoConfiguration.class, StickyOrNot.class);
      context.refresh();
      context.getBean(StickyOrNot.class).plain(name);
      assertEquals(List.of(), overrides);
      context.getBean(StickyOrNot.class).sticky(name);
      assertEquals(List.of(true), overrides);
    }
  }

  @Test
  void theOuterHoldIsCurrentAgainAfterAnInnerOne() throws Exception {
    service.locked(name, () -> {
      Hold outer = CurrentHold.get();
      assertTrue(outer != service.locked(name + ":2", CurrentHold::get));
      assertEquals(outer, CurrentHold.get());
      return null;
    });
  }

  @Test
  void aLossIsThrownOrAttachedToTheMethodsOwnException() {
    assertThrows(LockLostException.class, () -> service.locked(name, this::lose));
    IOException thrown = assertThrows(IOException.class, () -> service.locked(name, () -> {
      lose();
      throw new IOException();
    }));
    assertInstanceOf(LockLostException.class, thrown.getSuppressed()[0]);
  }

  @Test
  void theCommitComesBeforeTheReleaseWhicheverIsOutside() throws Exception {
    service.lockedTransaction(name, () -> null);
    assertFalse(isLocked(name));
    service.transaction(() -> service.locked(name, () -> null));
    assertFalse(isLocked(name));
    assertEquals(List.of("commit under the lock", "commit under the lock"), ENDINGS);
  }

  @Test
  void aLossRollsBackWhicheverIsOutside() {
    assertThrows(LockLostException.class, () -> service.lockedTransaction(name, this::lose));
    assertThrows(LockLostException.class,
        () -> service.transaction(() -> service.locked(name, this::lose)));
    assertEquals(List.of("rollback", "rollback"), ENDINGS);
    assertEquals(0, client.getLock(name).getHoldCount());
  }

  @Test
  void anAsyncMethodHoldsUntilItsFutureIsDone() throws Exception {
    CompletableFuture<String> work = new CompletableFuture<>();
    CompletableFuture<String> result = service.later(name, work);
    eventually(() -> work.getNumberOfDependents() > 0);
    assertTrue(isLocked(name));
    work.complete("done");
    assertEquals("done", result.get());
    assertFalse(isLocked(name));
  }

  @Test
  void aNameThatWouldProtectNothingIsRefused() {
    for (Object lock : new Object[] {null, "", List.of(), new Object()}) {
      assertThrows(IllegalArgumentException.class, () -> service.locked(lock, () -> null));
    }
    Exception thrown = assertThrows(IllegalArgumentException.class, () -> service.misspelt(name));
    assertTrue(thrown.getMessage().contains("#misspelt, which is no parameter"));
  }

  static class Reactive {
    @WithLock("'a'")
    public Mono<String> method() {
      return Mono.empty();
    }
  }

  static class ReturnsFuture {
    @WithLock("'a'")
    public CompletableFuture<String> method() {
      return null;
    }
  }

  static class Hidden {
    @WithLock("'a'")
    private void method() {}
  }

  static class Unquoted {
    @WithLock("lock:a")
    public void method() {}
  }

  static class NoUnit {
    @WithLock(name = "'a'", waitAtMost = "3")
    public void method() {}
  }

  static class NoCapacity {
    @WithLock(name = "'a'", mode = HoldMode.SEMAPHORE)
    public void method() {}
  }

  @Test
  void aMethodThatCannotBeProtectedStopsTheStart() {
    refuses(Reactive.class, "lockAsync");
    refuses(ReturnsFuture.class, "@Async");
    refuses(Hidden.class, "private");
    refuses(Unquoted.class, "single quotes");
    refuses(NoUnit.class, "3s");
    refuses(NoCapacity.class, "capacity");
  }

  private static void refuses(Class<?> bean, String cure) {
    String message = assertThrows(BeanCreationException.class,
        () -> new AnnotationConfigApplicationContext(WithLockAutoConfiguration.class, bean))
        .getMessage();
    assertTrue(message.contains(bean.getName() + ".method") && message.contains(cure), message);
  }
}
