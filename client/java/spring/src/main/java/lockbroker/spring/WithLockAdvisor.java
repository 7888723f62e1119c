package lockbroker.spring;

import java.lang.reflect.Method;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import lockbroker.LockClient;
import lockbroker.LockbrokerException;
import org.aopalliance.aop.Advice;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.Pointcut;
import org.springframework.aop.PointcutAdvisor;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.StaticMethodMatcherPointcut;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.core.MethodClassKey;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/** Finds the methods that have {@link WithLock}, and runs each call under its lock. */
final class WithLockAdvisor extends StaticMethodMatcherPointcut
    implements PointcutAdvisor, Ordered {
  private static final boolean HAS_TRANSACTIONS = ClassUtils.isPresent(
      WithLockAutoConfiguration.TRANSACTIONS, WithLockAdvisor.class.getClassLoader());

  private final ConfigurableBeanFactory beans;
  /** Advisors are made before other beans can be. */
  private final Supplier<LockClient> client;
  private final Map<MethodClassKey, LockedMethod> methods = new ConcurrentHashMap<>();

  WithLockAdvisor(ConfigurableBeanFactory beans) {
    this.beans = beans;
    client = SingletonSupplier.of(() -> beans.getBean(LockClient.class));
    // Every method of a bean is read here, so that a mistake stops the start.
    setClassFilter(type -> AnnotationUtils.isCandidateClass(type, WithLock.class)
        && !MethodIntrospector.selectMethods(type,
            (MethodIntrospector.MetadataLookup<?>) method -> find(method, type)).isEmpty());
  }

  @Override
  public boolean matches(Method method, Class<?> type) {
    return find(method, type) != null;
  }

  @Override
  public Pointcut getPointcut() {
    return this;
  }

  @Override
  public Advice getAdvice() {
    return (MethodInterceptor) this::invoke;
  }

  /** Just outside {@code @Transactional} and {@code @Cacheable}, and inside method security. */
  @Override
  public int getOrder() {
    return Ordered.LOWEST_PRECEDENCE - 10;
  }

  /** Null if the method takes no lock. */
  private LockedMethod find(Method called, Class<?> type) {
    return methods.computeIfAbsent(new MethodClassKey(called, type), unused -> {
      Method method = AopUtils.getMostSpecificMethod(called, ClassUtils.getUserClass(type));
      WithLock options = AnnotatedElementUtils.findMergedAnnotation(method, WithLock.class);
      return options == null ? null : new LockedMethod(options, method, type, beans);
    });
  }

  private Object invoke(MethodInvocation call) throws Throwable {
    LockedMethod method = find(call.getMethod(), AopUtils.getTargetClass(call.getThis()));
    Taken taken = take(method, call);
    // A permit is not re-entrant, so a transaction that kept them could wait for itself.
    if (HAS_TRANSACTIONS && method.isReentrant() && LockedTransactions.adopt(taken)) {
      return proceed(method, call, taken);
    }
    try (taken) {
      return proceed(method, call, taken);
    }
  }

  private Taken take(LockedMethod method, MethodInvocation call) {
    try {
      return method.take(client.get(), call.getArguments());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new LockbrokerException("interrupted while waiting to run " + call.getMethod());
    }
  }

  private static Object proceed(LockedMethod method, MethodInvocation call, Taken taken)
      throws Throwable {
    CurrentHold.enter(taken);
    try {
      Object result = call.proceed();
      if (method.isAsync() && result instanceof Future<?> future) {
        await(future);
      }
      return result;
    } finally {
      CurrentHold.leave();
    }
  }

  private static void await(Future<?> future) throws InterruptedException {
    try {
      future.get();
    } catch (ExecutionException | CancellationException ignored) {
      // The future tells its caller.
    }
  }
}
