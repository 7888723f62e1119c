package bench;

import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.StringJoiner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;

/** The clock, the tallies and the exclusion check of one timed run. */
final class Run {
  /** What the callers inside one lock may weigh together. A reader weighs 1. */
  private static final long FULL = 1 << 20;

  private static final int SLOT_BYTES = 64;
  private static final VarHandle LONGS =
      MethodHandles.byteBufferViewVarHandle(long[].class, ByteOrder.nativeOrder());

  private final Job job;
  private final Names names;
  private final double readers;
  private final long holdNanos;
  private final long lengthNanos;
  private final ByteBuffer guard;
  private final AtomicLong violations = new AtomicLong();
  private final AtomicLongArray waits = new AtomicLongArray(3000);
  private final long compiledBefore = compilingMs();
  private volatile long started;

  Run(Job job) throws IOException {
    this.job = job;
    names = new Names(job);
    readers = job.decimal("readers");
    holdNanos = (long) (1e6 * job.decimal("hold_ms"));
    lengthNanos = (long) (1e9 * job.decimal("seconds"));
    Path path = Path.of(job.text("guard"));
    try (var file = FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
      guard = file.map(FileChannel.MapMode.READ_WRITE, 0, file.size());
    }
  }

  private static long compilingMs() {
    return ManagementFactory.getCompilationMXBean().getTotalCompilationTime();
  }

  /** Thread.sleep would round up to a millisecond. */
  private static void sleep(long nanos) {
    long until = System.nanoTime() + nanos;
    for (long left = nanos; left > 0; left = until - System.nanoTime()) {
      LockSupport.parkNanos(left);
    }
  }

  void start() {
    started = System.nanoTime();
  }

  boolean isOver() {
    return System.nanoTime() - started >= lengthNanos;
  }

  String answer() {
    double seconds = (System.nanoTime() - started) / 1e9;
    StringJoiner counts = new StringJoiner(", ", "{", "}");
    long cycles = 0;
    for (int bucket = 0; bucket < waits.length(); bucket++) {
      if (waits.get(bucket) > 0) {
        counts.add("\"" + bucket + "\": " + waits.get(bucket));
        cycles += waits.get(bucket);
      }
    }
    return ("{\"cycles\": %s, \"seconds\": %s, \"violations\": %s, \"waits\": %s,"
            + " \"compiling_ms\": %s}")
        .formatted(cycles, seconds, violations, counts, compilingMs() - compiledBefore);
  }

  /** One caller, which cycles until the run is over. */
  final class Caller {
    private final Library library;
    private final int index;
    private final LongSupplier numbers;
    private final CompletableFuture<Void> finished = new CompletableFuture<>();
    private long number = -1;
    private volatile String name;
    private Library.Handle handle;
    private int slot;
    private boolean shared;
    private long asked;

    Caller(Library library, int index) {
      this.library = library;
      this.index = index;
      numbers = names.of(index);
    }

    void wake() {
      if (name != null) {
        library.wakeWaiters(name);
      }
    }

    void cycle() throws InterruptedException {
      do {
        ask();
        handle.lock(shared);
        enter();
        if (holdNanos > 0) {
          sleep(holdNanos);
        }
        leave();
        handle.unlock();
      } while (!isOver());
    }

    CompletableFuture<Void> cycleAsync() {
      ask();
      handle.lockAsync(shared).whenComplete((unused, error) -> onGrant(error));
      return finished;
    }

    private void onGrant(Throwable error) {
      if (error != null) {
        finished.completeExceptionally(error);
        return;
      }
      enter();
      if (holdNanos > 0) {
        CompletableFuture.delayedExecutor(holdNanos, TimeUnit.NANOSECONDS).execute(this::release);
      } else {
        release();
      }
    }

    private void release() {
      leave();
      handle.unlockAsync().whenComplete((unused, error) -> onRelease(error));
    }

    private void onRelease(Throwable error) {
      if (error != null) {
        finished.completeExceptionally(error);
      } else if (isOver()) {
        finished.complete(null);
      } else {
        cycleAsync();
      }
    }

    private void ask() {
      long next = numbers.getAsLong();
      if (next != number) {
        number = next;
        name = job.text("prefix") + number;
        handle = library.handle(job, name, index);
        slot = (int) (SLOT_BYTES * number % guard.capacity());
      }
      shared = ThreadLocalRandom.current().nextDouble(100) < readers;
      asked = System.nanoTime();
    }

    private long weight() {
      return shared ? 1 : FULL;
    }

    private void enter() {
      waits.incrementAndGet((int) (100 * Math.log(1.0 + (System.nanoTime() - asked))));
      if ((long) LONGS.getAndAdd(guard, slot, weight()) + weight() > FULL) {
        violations.incrementAndGet();
      }
    }

    private void leave() {
      LONGS.getAndAdd(guard, slot, -weight());
    }
  }
}
