package lockbroker.spring;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.SmartLifecycle;

/**
 * Keeps an application from running on another Redis than its broker's. If that cannot be told at
 * the start, it goes on asking, and closes the application if they turn out to differ.
 */
final class RedisCheck implements SmartLifecycle {
  private static final Log LOG = LogFactory.getLog(RedisCheck.class);
  private static final Duration WAIT_AT_START = Duration.ofSeconds(10);
  private static final long FIRST_PAUSE_MS = 250;
  private static final long LONGEST_PAUSE_MS = 10_000;

  /** What the start has learnt: the difference, or why it cannot be told yet, or neither. */
  private record Verdict(String difference, String obstacle) {}

  private final RedisProbe probe;
  private final ConfigurableApplicationContext context;
  private volatile Thread checker;

  /** With no probe, there is nothing to check. */
  RedisCheck(RedisProbe probe, ConfigurableApplicationContext context) {
    this.probe = probe;
    this.context = context;
  }

  /** After the connection factory, and before the web server and message listeners. */
  @Override
  public int getPhase() {
    return 1;
  }

  @Override
  public void start() {
    if (probe == null) {
      return;
    }
    CompletableFuture<Verdict> atStart = new CompletableFuture<>();
    checker = new Thread(() -> check(atStart), "lockbroker-redis-check");
    checker.setDaemon(true);
    checker.start();
    Verdict verdict = atStart.completeOnTimeout(new Verdict(null, "no answer came"),
        WAIT_AT_START.toMillis(), TimeUnit.MILLISECONDS).join();
    if (verdict.difference != null) {
      throw new IllegalStateException(verdict.difference);
    }
    if (verdict.obstacle != null) {
      LOG.warn("Cannot tell yet whether Spring and lockbroker use the same Redis, and will check"
          + " later: " + verdict.obstacle);
    }
  }

  @Override
  public void stop() {
    Thread thread = checker;
    checker = null;
    if (thread != null && thread != Thread.currentThread()) {
      thread.interrupt();
    }
  }

  @Override
  public boolean isRunning() {
    return checker != null;
  }

  private void check(CompletableFuture<Verdict> atStart) {
    try {
      Optional<String> difference = awaitAnswer(atStart);
      if (atStart.complete(new Verdict(difference.orElse(null), null))) {
        return;
      }
      if (difference.isEmpty()) {
        LOG.info("The check of Spring's Redis against lockbroker's has passed");
        return;
      }
      LOG.error("Stopping the application. " + difference.get());
      context.close();
    } catch (InterruptedException ignored) {
      // The application is stopping.
    }
  }

  private Optional<String> awaitAnswer(CompletableFuture<Verdict> atStart)
      throws InterruptedException {
    long pauseMs = FIRST_PAUSE_MS;
    while (checker == Thread.currentThread()) {
      try {
        return probe.difference();
      } catch (RuntimeException e) {
        atStart.complete(new Verdict(null, e.getMessage() == null ? e.toString() : e.getMessage()));
      }
      Thread.sleep(pauseMs);
      pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
    }
    throw new InterruptedException();
  }
}
