import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;
import lockbroker.BrokerUnavailableException;
import lockbroker.Hold;
import lockbroker.Leader;
import lockbroker.LoadFailedException;
import lockbroker.LoadOptions;
import lockbroker.LockBusyException;
import lockbroker.LockClient;
import lockbroker.LockInfo;
import lockbroker.LockLostException;
import lockbroker.LockOptions;
import lockbroker.PutOptions;

/** The Java driver of the conformance suite, a thread for each ID. See tests/clients/README.md. */
final class ConformanceDriver extends Thread {
  private static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);
  private static final Map<String, ConformanceDriver> TASKS = new ConcurrentHashMap<>();

  private final LockClient client;
  private final String[] words;
  private final BlockingQueue<String[]> orders = new LinkedBlockingQueue<>();
  private IOException loaderFailure;

  private ConformanceDriver(LockClient client, String[] words) {
    this.client = client;
    this.words = words;
    setDaemon(true);
    TASKS.put(words[1], this);
  }

  public static void main(String[] arguments) throws IOException {
    boolean sticky = System.getenv("DRIVER_STICKY") != null;
    BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    try (LockClient client = LockClient.builder().sticky(sticky).build()) {
      OUT.println("ready");
      for (String line = lines.readLine(); line != null; line = lines.readLine()) {
        String[] words = line.split(" ");
        ConformanceDriver task = TASKS.get(words[1]);
        if (task == null) {
          new ConformanceDriver(client, words).start();
        } else if (words[0].equals("cancel")) {
          task.interrupt();
        } else {
          task.orders.add(words);
        }
      }
    }
  }

  @Override
  public void run() {
    try {
      switch (words[0]) {
        case "lock" -> lock(words[2].split(","));
        case "campaign" -> serve(client.campaign(words[2], words[3]), words[2]);
        case "observe" -> client.observe(
            words[2], leader -> say("leader", leader.map(Leader::label).orElse("-"))).get();
        case "load" -> load();
        case "get" -> client.get(words[2]).ifPresentOrElse(
            entry -> sayValue(entry.value()), () -> OUT.println("missing " + words[1]));
        case "put" -> put();
        case "clear" -> say("cleared", client.clear(words.length > 2 ? words[2] : ""));
        case "inspect" -> inspect();
        case "invalidate" -> {
          client.invalidate(words[2]);
          OUT.println("invalidated " + words[1]);
        }
        case "sell" -> sell(words[2], Path.of(words[3]), Integer.parseInt(words[4]));
        case "neglect" -> neglect(words[2], Integer.parseInt(words[3]), Long.parseLong(words[4]));
        case "memory" -> say("memory", liveBytes());
        default -> throw new IllegalArgumentException("unknown verb " + words[0]);
      }
    } catch (ExecutionException e) {
      report(e.getCause());
    } catch (InterruptedException | IOException | RuntimeException e) {
      report(e);
    }
  }

  private void say(String event, Object rest) {
    OUT.println(event + " " + words[1] + " " + rest);
  }

  private void report(Throwable error) {
    String kind = "other";
    if (error instanceof InterruptedException || error instanceof CancellationException) {
      kind = "cancelled";
    } else if (error == loaderFailure) {
      kind = "loader";
    } else if (error instanceof LoadFailedException) {
      kind = "load-failed";
    } else if (error instanceof LockBusyException) {
      kind = "busy";
    } else if (error instanceof BrokerUnavailableException) {
      kind = "unavailable";
    } else if (error instanceof LockLostException) {
      kind = "lost";
    }
    say("error", kind + " " + error.toString().replace('\n', ' '));
  }

  private void lock(String... names) throws InterruptedException {
    Map<String, String> given = options(words);
    LockOptions options = LockOptions.defaults().also(Arrays.copyOfRange(names, 1, names.length))
        .reentryKey(given.getOrDefault("reentry", "")).label(given.getOrDefault("label", ""))
        .lease(millis(given, "lease")).maxHold(millis(given, "max_hold"));
    if (given.containsKey("wait")) {
      options = options.waitAtMost(millis(given, "wait"));
    }
    if (given.containsKey("sticky")) {
      options = options.sticky(Boolean.parseBoolean(given.get("sticky")));
    }
    options = switch (given.getOrDefault("mode", "exclusive")) {
      case "shared" -> options.shared();
      case "semaphore" -> options.semaphore(number(given, "capacity"), number(given, "permits"));
      default -> options;
    };
    serve(client.lock(names[0], options), names);
  }

  private void serve(Hold hold, String... names) throws InterruptedException {
    say("granted", Arrays.stream(names).map(name -> Long.toString(hold.fence(name)))
        .collect(Collectors.joining(" ")));
    hold.lost().thenAccept(cause -> say("lost", cause.getMessage()));
    try (hold) {
      String[] order = orders.take();
      for (; order[0].equals("check"); order = orders.take()) {
        say("valid", hold.isValid());
      }
      hold.releaseAndKeep(millis(options(order), "keep"));
      say("unlocked", "held");
    } catch (LockLostException e) {
      say("unlocked", "lost");
    }
  }

  private void load() throws InterruptedException, IOException {
    Map<String, String> given = options(words);
    LoadOptions options = LoadOptions.defaults().stale(millis(given, "stale"));
    if (given.containsKey("ttl")) {
      options = given.get("ttl").equals("never")
          ? options.neverExpires() : options.ttl(millis(given, "ttl"));
    }
    if (given.containsKey("wait")) {
      options = options.waitAtMost(millis(given, "wait"));
    }
    sayValue(client.getOrLoad(words[2], options, this::loader));
  }

  private void sayValue(Optional<byte[]> answer) {
    answer.ifPresentOrElse(
        value -> say("value", new String(value, UTF_8)), () -> OUT.println("absent " + words[1]));
  }

  private void put() throws InterruptedException {
    Map<String, String> given = options(words);
    PutOptions options = PutOptions.defaults().stale(millis(given, "stale"));
    if (given.containsKey("ttl")) {
      options = given.get("ttl").equals("never")
          ? options.neverExpires() : options.ttl(millis(given, "ttl"));
    }
    if (Boolean.parseBoolean(given.get("if_absent"))) {
      options = options.ifAbsent();
    }
    say("stored", client.put(words[2], words[3].getBytes(UTF_8), options));
  }

  private void inspect() {
    LockInfo info = client.inspect(words[2]);
    say("state", info.holderCount() + " " + info.waiterCount() + info.holders().stream()
        .map(holder -> " " + (holder.label().isEmpty() ? "-" : holder.label())
            + " " + holder.fence() + " " + holder.owner().pid())
        .collect(Collectors.joining()));
  }

  private Optional<byte[]> loader() throws IOException {
    OUT.println("loading " + words[1]);
    try {
      String[] order = orders.take();
      for (; order[0].equals("nest"); order = orders.take()) {
        new ConformanceDriver(client, new String[] {"load", order[2], order[3]}).run();
      }
      return switch (order[0]) {
        case "return" -> Optional.of(order[2].getBytes(UTF_8));
        case "return-absent" -> Optional.empty();
        default -> {
          loaderFailure = new IOException(order.length > 2 ? order[2] : null);
          throw loaderFailure;
        }
      };
    } catch (InterruptedException e) {
      throw new CancellationException();
    }
  }

  @SuppressWarnings("try")
  private void sell(String name, Path file, int count) throws InterruptedException, IOException {
    int sales = 0;
    for (int i = 0; i < count; i++) {
      try (Hold hold = client.lock(name)) {
        int stock = Integer.parseInt(Files.readString(file).strip());
        if (stock > 0) {
          Thread.sleep(1);
          Files.writeString(file, Integer.toString(stock - 1));
          sales++;
        }
      }
    }
    say("sold", sales);
  }

  private void neglect(String prefix, int count, long maxHoldMs) throws InterruptedException {
    for (int i = 1; i <= count; i++) {
      client.lock(prefix + i, LockOptions.defaults().maxHold(Duration.ofMillis(maxHoldMs)));
    }
    OUT.println("neglected " + words[1]);
  }

  /** As of the last collection, since what is in use now counts each thread's spare buffer. */
  private static long liveBytes() {
    System.gc();
    return ManagementFactory.getMemoryPoolMXBeans().stream()
        .filter(pool -> pool.getType() == MemoryType.HEAP)
        .mapToLong(pool -> pool.getCollectionUsage().getUsed()).sum();
  }

  private static Map<String, String> options(String[] line) {
    return Arrays.stream(line).map(word -> word.split("=", 2)).filter(pair -> pair.length == 2)
        .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
  }

  private static int number(Map<String, String> given, String option) {
    return Integer.parseInt(given.getOrDefault(option, "0"));
  }

  private static Duration millis(Map<String, String> given, String option) {
    return Duration.ofMillis(number(given, option));
  }
}
