package lockbroker.spring;

import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Flow;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import lockbroker.BrokerLock;
import lockbroker.Hold;
import lockbroker.HoldMode;
import lockbroker.LockBusyException;
import lockbroker.LockClient;
import lockbroker.LockOptions;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.context.expression.BeanFactoryResolver;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.expression.ParseException;
import org.springframework.scheduling.annotation.Async;
import org.springframework.util.Assert;

/** What a method's {@link WithLock} asks for. One that could not protect the method is refused. */
final class LockedMethod {
  private final WithLock options;
  private final LockName name;
  /** Null for no limit. */
  private final Duration wait;
  private final boolean async;

  LockedMethod(WithLock options, Method method, Class<?> type, ConfigurableBeanFactory beans) {
    this.options = options;
    async = AnnotatedElementUtils.hasAnnotation(method, Async.class)
        || AnnotatedElementUtils.hasAnnotation(type, Async.class);
    try {
      check(method);
      name = new LockName(options.name(), method, new BeanFactoryResolver(beans));
      wait = duration(beans.resolveEmbeddedValue(options.waitAtMost()));
    } catch (IllegalArgumentException | ParseException e) {
      String hint = e instanceof ParseException ? "; in SpEL, text goes in single quotes" : "";
      throw new IllegalStateException("@WithLock on " + method + ": " + e.getMessage() + hint, e);
    }
  }

  /** Whether it runs on an executor's thread, which may wait for the future that it returns. */
  boolean isAsync() {
    return async;
  }

  boolean isReentrant() {
    return options.mode() != HoldMode.SEMAPHORE;
  }

  Taken take(LockClient client, Object[] arguments) throws InterruptedException {
    List<String> names = name.evaluate(arguments);
    return isReentrant() ? lock(client, names) : takePermit(client, names);
  }

  private Taken lock(LockClient client, List<String> names) throws InterruptedException {
    BrokerLock lock = names.size() == 1 ? single(client, names.get(0)) : client.getMultiLock(
        names.stream().map(each -> single(client, each)).toArray(BrokerLock[]::new));
    if (options.sticky()) {
      lock = lock.sticky(true);
    }
    if (wait == null) {
      lock.lockInterruptibly();
    } else if (!lock.tryLock(TimeUnit.NANOSECONDS.convert(wait), TimeUnit.NANOSECONDS)) {
      throw new LockBusyException(lock.getName() + " stayed busy for " + wait.toMillis() + " ms");
    }
    return new Taken(lock.getName(), lock.hold(), lock::unlock);
  }

  private BrokerLock single(LockClient client, String each) {
    return options.mode() == HoldMode.SHARED
        ? client.getReadWriteLock(each).readLock() : client.getLock(each);
  }

  private Taken takePermit(LockClient client, List<String> names) throws InterruptedException {
    LockOptions permit = LockOptions.defaults().semaphore(options.capacity(), 1)
        .also(names.stream().skip(1).toArray(String[]::new));
    if (options.sticky()) {
      permit = permit.sticky(true);
    }
    Hold hold = client.lock(names.get(0), wait == null ? permit : permit.waitAtMost(wait));
    return new Taken(names.get(0), hold, hold::close);
  }

  private void check(Method method) {
    Assert.isTrue(
        (method.getModifiers() & (Modifier.PRIVATE | Modifier.STATIC | Modifier.FINAL)) == 0,
        "Spring's proxy cannot wrap a private, static or final method");
    Assert.isTrue(
        !returnsEarly(method) || async && Future.class.isAssignableFrom(method.getReturnType()),
        "its work may go on after it returns, when the lock would be free. Make it blocking or"
        + " @Async, or use LockClient.lockAsync");
    Assert.hasText(options.name(), "it needs a name");
    Assert.isTrue(isReentrant() ? options.capacity() == 0 : options.capacity() > 0,
        "a SEMAPHORE needs a capacity above zero, and no other mode takes one");
  }

  private static boolean returnsEarly(Method method) {
    Class<?> type = method.getReturnType();
    return Stream.of(Future.class, CompletionStage.class, Callable.class, Flow.Publisher.class)
        .anyMatch(deferred -> deferred.isAssignableFrom(type))
        || type.getName().startsWith("org.springframework.web.context.request.async.")
        || KotlinDetector.isSuspendingFunction(method)
        || ReactiveAdapterRegistry.getSharedInstance().getAdapter(type) != null;
  }

  private static Duration duration(String text) {
    if (text == null || text.isEmpty()) {
      return null;
    }
    Assert.isTrue(!text.startsWith("-"), "for a wait with no limit, leave waitAtMost out");
    Assert.isTrue(!text.matches("0*[1-9]\\d*"), "waitAtMost needs a unit, as in " + text + "s");
    return DurationStyle.detectAndParse(text);
  }
}
