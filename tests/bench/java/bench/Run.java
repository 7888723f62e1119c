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

/** The clock, the tallies and the exclusion check of one timed run. */
final class Run {
  /** What the callers inside one lock may weigh together. A reader weighs 1. */
  private static final long FULL = 1 << 20;

  private static final int SLOT_BYTES = 64;
  private static final VarHandle LONGS =
      MethodHandles.byteBufferViewVarHandle(long[].class, ByteOrder.nativeOrder());

  private final int names;
  private final int readers;
  private final int holdMs;
  private final long lengthNanos;
  private final ByteBuffer guard;
  private final AtomicLong violations = new AtomicLong();
  private final AtomicLongArray waits = new AtomicLongArray(3000);
  private final long compiledBefore = compilingMs();
  private volatile long started;

  Run(Job job) throws IOException {
    names = job.number("names");
    readers = job.number("readers");
    holdMs = job.number("hold_ms");
    lengthNanos = (long) (1e9 * Double.parseDouble(job.text("seconds")));
    Path path = Path.of(job.text("guard"));
    try (var file = FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
      guard = file.map(FileChannel.MapMode.READ_WRITE, 0, file.size());
    }
  }

  private static long compilingMs() {
    return ManagementFactory.getCompilationMXBean().getTotalCompilationTime();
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
    private final Library.Handle handle;
    private final int slot;
    private final CompletableFuture<Void> finished = new CompletableFuture<>();
    private boolean shared;
    private long asked;

    Caller(Library.Handle handle, int index) {
      this.handle = handle;
      slot = SLOT_BYTES * (index % names);
    }

    void cycle() throws InterruptedException {
      do {
        ask();
        handle.lock(shared);
        enter();
        if (holdMs > 0) {
          Thread.sleep(holdMs);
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
      if (holdMs > 0) {
        CompletableFuture.delayedExecutor(holdMs, TimeUnit.MILLISECONDS).execute(this::release);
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
      shared = ThreadLocalRandom.current().nextInt(100) < readers;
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
