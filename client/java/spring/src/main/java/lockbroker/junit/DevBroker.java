package lockbroker.junit;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import lockbroker.BrokerUnavailableException;
import lockbroker.LockClient;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.TestInstanceFactoryContext;
import org.junit.jupiter.api.extension.TestInstancePreConstructCallback;

/**
 * With {@code @ExtendWith(DevBroker.class)}, tests lock through a {@code lockbroker --dev}, which
 * has a Redis of its own. One serves the whole JVM, since Spring keeps its test contexts that long.
 * The program is taken from the folder that LOCKBROKER_BIN names, or else from the PATH.
 */
public final class DevBroker implements BeforeAllCallback, TestInstancePreConstructCallback {
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  private static String address;

  /** The broker's address. The first call starts it. */
  public static synchronized String address() {
    if (address == null) {
      try {
        address = start();
      } catch (IOException e) {
        throw new UncheckedIOException("cannot start lockbroker; put it on the PATH, or name its"
            + " folder in LOCKBROKER_BIN: " + e.getMessage(), e);
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw new IllegalStateException("interrupted while lockbroker was starting", e);
      }
    }
    return address;
  }

  @Override
  public void beforeAll(ExtensionContext context) {
    System.setProperty("lockbroker.client.address", address());
  }

  /** With one instance for a whole class, Spring starts before {@link #beforeAll} is called. */
  @Override
  public void preConstructTestInstance(TestInstanceFactoryContext test, ExtensionContext context) {
    beforeAll(context);
  }

  private static String start() throws IOException, InterruptedException {
    Path folder = Files.createTempDirectory("lockbroker");
    Path log = folder.resolve("log");
    String socket = "unix:" + folder.resolve("socket");
    String program = Path.of(System.getenv().getOrDefault("LOCKBROKER_BIN", ""), "lockbroker")
        .toString();
    ProcessBuilder builder = new ProcessBuilder(program, "--dev")
        .redirectErrorStream(true).redirectOutput(log.toFile());
    // The application's settings are for its real broker.
    builder.environment().keySet().removeIf(name -> name.matches("(SPRING|LOCKBROKER)_.*"));
    builder.environment().keySet().removeIf(name -> name.matches(".*JAVA.*_OPT(ION)?S"));
    builder.environment().put("LOCKBROKER_LISTEN", socket);
    builder.environment().put("LOCKBROKER_SHUTDOWN_GRACE", "0s");
    folder.toFile().deleteOnExit();
    log.toFile().deleteOnExit();
    Process broker = builder.start();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(broker)));
    if (!awaitGranting(broker, socket)) {
      broker.destroy();
      throw new IllegalStateException("lockbroker --dev did not start:\n" + Files.readString(log));
    }
    return socket;
  }

  private static boolean awaitGranting(Process broker, String socket) throws InterruptedException {
    long deadline = System.nanoTime() + PATIENCE.toNanos();
    try (LockClient client = LockClient.builder().address(socket).build()) {
      while (!broker.waitFor(20, TimeUnit.MILLISECONDS) && System.nanoTime() - deadline < 0) {
        try {
          if (client.status(Duration.ofSeconds(1)).granting()) {
            return true;
          }
        } catch (BrokerUnavailableException ignored) {
          // It is not listening yet.
        }
      }
    }
    return false;
  }

  private static void stop(Process broker) {
    broker.destroy();
    broker.onExit().completeOnTimeout(broker, 5, TimeUnit.SECONDS).join();
  }
}
