package bench;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Phaser;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.BiFunction;

/** The Java worker of the benchmark; tests/bench/workers.py has the protocol. */
public final class Worker {
  private static final byte[] VALUE = "v".repeat(1024).getBytes(StandardCharsets.UTF_8);

  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final Map<String, List<Library>> clients = new HashMap<>();
  private final BiFunction<String, String, Library> opener;

  private interface Task {
    void run(int caller) throws Exception;
  }

  private Worker(BiFunction<String, String, Library> opener) {
    this.opener = opener;
  }

  /** Answers commands until the input ends. */
  public static void main(String[] arguments) throws Exception {
    serve(Worker::open);
  }

  /** `opener` makes a client from a library's name and an address. */
  static void serve(BiFunction<String, String, Library> opener) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, error) -> {
          error.printStackTrace();
          Runtime.getRuntime().halt(1);
        });
    Worker worker = new Worker(opener);
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      System.out.println(worker.answer(Job.parse(line)));
    }
    System.exit(0);
  }

  private String answer(Job job) throws Exception {
    return switch (job.verb()) {
      case "run" -> run(job);
      case "stampede" -> stampede(job, false);
      case "expiry" -> stampede(job, true);
      case "close" -> close();
      default -> throw new IllegalArgumentException("no such verb: " + job.verb());
    };
  }

  private List<Library> clients(Job job) {
    String kind = job.text("library");
    String addresses = job.text("addresses");
    return clients.computeIfAbsent(
        kind + " " + addresses,
        unused -> Arrays.stream(addresses.split(",")).map(at -> opener.apply(kind, at)).toList());
  }

  private static Library open(String kind, String address) {
    return kind.startsWith("lockbroker")
        ? new LockbrokerLibrary(address)
        : new RedissonLibrary(kind, address);
  }

  private String close() {
    clients.values().forEach(libraries -> libraries.forEach(Library::close));
    clients.clear();
    return "{}";
  }

  /** Starts `task` on a thread for each caller, once all are ready and `before` has run. */
  private List<Future<?>> together(int callers, Runnable before, Task task)
      throws InterruptedException {
    CountDownLatch ready = new CountDownLatch(callers);
    Phaser gate = new Phaser(1);
    List<Future<?>> running = new ArrayList<>();
    for (int index = 0; index < callers; index++) {
      int caller = index;
      running.add(
          threads.submit(
              () -> {
                ready.countDown();
                gate.awaitAdvance(0);
                task.run(caller);
                return null;
              }));
    }
    ready.await();
    before.run();
    gate.arrive();
    return running;
  }

  private String run(Job job) throws Exception {
    Run run = new Run(job);
    List<Library> libraries = clients(job);
    List<Run.Caller> callers = new ArrayList<>();
    for (int index = 0; index < job.number("callers"); index++) {
      Library library = libraries.get(index % libraries.size());
      callers.add(run.new Caller(library, index));
    }
    List<? extends Future<?>> cycling;
    if (job.text("style").equals("async")) {
      run.start();
      cycling = callers.stream().map(Run.Caller::cycleAsync).toList();
    } else {
      cycling = together(callers.size(), run::start, index -> callers.get(index).cycle());
    }
    for (int index = 0; index < cycling.size(); index++) {
      while (!isDoneSoon(cycling.get(index))) {
        if (run.isOver() && (job.number("names") == 1 || job.flag("zipf"))) {
          callers.get(index).wake();
        }
      }
    }
    while (libraries.stream().anyMatch(Library::isUnlocking)) {
      Thread.yield();
    }
    return run.answer();
  }

  private static boolean isDoneSoon(Future<?> future) throws Exception {
    try {
      future.get(10, TimeUnit.MILLISECONDS);
      return true;
    } catch (TimeoutException notYet) {
      return false;
    }
  }

  /** All callers ask at once for a key that is missing, or that has just expired. */
  private String stampede(Job job, boolean expired) throws Exception {
    List<Library> services = clients(job);
    String key = job.name(0);
    AtomicInteger loads = new AtomicInteger();
    AtomicLong loaded = new AtomicLong();
    AtomicLong lastServed = new AtomicLong(Long.MIN_VALUE);
    AtomicInteger servedAfterLoad = new AtomicInteger();
    LongAdder nanosInCalls = new LongAdder();
    if (expired) {
      services.get(0).expire(key, VALUE);
    }
    Callable<byte[]> loader =
        () -> {
          loads.incrementAndGet();
          Thread.sleep(job.number("hold_ms"));
          loaded.set(System.nanoTime());
          return VALUE;
        };
    Task get =
        caller -> {
          Library service = services.get(caller % services.size());
          long asked = System.nanoTime();
          byte[] value =
              expired ? service.getStaleOrLoad(key, loader) : service.getOrLoad(key, loader);
          long served = System.nanoTime();
          lastServed.accumulateAndGet(served, Math::max);
          nanosInCalls.add(served - asked);
          if (loaded.get() != 0) {
            servedAfterLoad.incrementAndGet();
          }
          if (!Arrays.equals(value, VALUE)) {
            throw new IllegalStateException("a caller got another value than was loaded");
          }
        };
    for (Future<?> caller : together(job.number("callers"), () -> {}, get)) {
      caller.get();
    }
    double seconds = (lastServed.get() - loaded.get()) / 1e9;
    double meanSeconds = nanosInCalls.sum() / 1e9 / job.number("callers");
    return "{\"loads\": %s, \"seconds\": %s, \"waited\": %s, \"mean_seconds\": %s}"
        .formatted(loads, seconds, servedAfterLoad, meanSeconds);
  }
}
