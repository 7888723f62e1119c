package lockbroker;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Completes futures away from the session's thread, since that runs the application's callbacks.
 * One thread takes a whole batch, which costs one wake-up. When it is held up, another joins it.
 */
final class Callbacks implements Executor {
  private static final System.Logger LOG = System.getLogger("lockbroker");
  private static final long STALL_MS = 2;

  final Executor threads;
  private final ScheduledExecutorService loop;
  private final Queue<Runnable> queue = new ConcurrentLinkedQueue<>();
  private final AtomicBoolean starting = new AtomicBoolean();
  private boolean watching;

  Callbacks(ScheduledExecutorService loop, ThreadFactory factory) {
    this.loop = loop;
    threads = Executors.newCachedThreadPool(factory);
  }

  @Override
  public void execute(Runnable task) {
    queue.add(task);
    if (!starting.get() && !starting.getAndSet(true)) {
      try {
        loop.execute(this::start); // after the rest of the batch is queued
      } catch (RejectedExecutionException closed) {
        starting.set(false);
        threads.execute(this::drain);
      }
    }
  }

  /** Logs off the loop, since a logger may block. Names in the text cannot forge a line. */
  void warn(String text) {
    execute(() -> LOG.log(System.Logger.Level.WARNING, text.replaceAll("[\\p{Cc}\\p{Zl}]", "?")));
  }

  private void start() {
    starting.set(false);
    threads.execute(this::drain);
    if (!watching) {
      watch(null);
    }
  }

  private void watch(Runnable headBefore) {
    Runnable head = queue.peek();
    watching = head != null;
    if (watching) {
      if (head == headBefore) {
        threads.execute(this::drain);
      }
      loop.schedule(() -> watch(head), STALL_MS, TimeUnit.MILLISECONDS);
    }
  }

  private void drain() {
    for (Runnable task = queue.poll(); task != null; task = queue.poll()) {
      task.run();
    }
  }
}
