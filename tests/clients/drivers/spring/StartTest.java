import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import lockbroker.LockClient;
import lockbroker.junit.DevBroker;
import lockbroker.spring.ClientAutoConfiguration;
import lockbroker.spring.HealthAutoConfiguration;
import lockbroker.spring.SharedRedisAutoConfiguration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.env.SimpleCommandLinePropertySource;
import org.springframework.core.env.StandardEnvironment;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Finding the broker, its health, and the check of its Redis, in applications of a few beans. */
class StartTest extends InApplication {
  private static final String BROKER = System.getenv("LOCKBROKER_ADDRESS");
  private static final int PORT = Integer.parseInt(System.getenv("SPRING_DATA_REDIS_PORT"));
  private static final int OTHER_PORT = Integer.parseInt(System.getenv("OTHER_REDIS_PORT"));

  /** The broker knows its Redis as 127.0.0.1, and so by another name than this. */
  private static ConfigurableApplicationContext start(int port, int database, String... settings) {
    var context = new AnnotationConfigApplicationContext();
    var sources = context.getEnvironment().getPropertySources();
    sources.remove(StandardEnvironment.SYSTEM_ENVIRONMENT_PROPERTY_SOURCE_NAME);
    sources.addFirst(new SimpleCommandLinePropertySource(
        Arrays.stream(settings).map(each -> "--lockbroker." + each).toArray(String[]::new)));
    var redis = new RedisStandaloneConfiguration("localhost", port);
    redis.setDatabase(database);
    context.registerBean(LettuceConnectionFactory.class, () -> new LettuceConnectionFactory(redis));
    context.register(ClientAutoConfiguration.class, SharedRedisAutoConfiguration.class,
        HealthAutoConfiguration.class);
    context.refresh();
    return context;
  }

  private static void refuses(List<String> words, int port, int database, String... settings) {
    Exception thrown = assertThrows(RuntimeException.class, () -> start(port, database, settings));
    String message = NestedExceptionUtils.getMostSpecificCause(thrown).getMessage();
    assertTrue(words.stream().allMatch(message::contains), message);
  }

  /** By reflection, since the interface is another in each version of Boot. */
  private static String health(ConfigurableApplicationContext context) throws Exception {
    Object indicator = context.getBean("lockbrokerHealthIndicator");
    return indicator.getClass().getInterfaces()[0].getMethod("health").invoke(indicator).toString();
  }

  @Test
  void twoNamesForOneServerPassAndLeaveNoKey() throws Exception {
    try (var context = start(PORT, 0, "listen=" + BROKER + ",unix:/unused")) {
      assertTrue(health(context).startsWith("UP"), health(context));
    }
    assertEquals(0, redis.keys("lockbroker-probe:*").size());
  }

  @Test
  void anotherServerOrDatabaseFailsWithBothNamed() {
    String broker = "127.0.0.1:" + PORT;
    refuses(List.of("localhost:" + OTHER_PORT, broker), OTHER_PORT, 0, "address=" + BROKER);
    refuses(List.of("database 3", "database 0", broker), PORT, 3, "address=" + BROKER);
  }

  @Test
  void theCheckIsSkippedForDevForRedlockAndByAProperty() {
    start(PORT, 3, "client.address=" + DevBroker.address()).close();
    start(PORT, 3, "client.address=" + System.getenv("REDLOCK_BROKER")).close();
    start(PORT, 3, "client.address=" + BROKER, "client.check-redis=false").close();
  }

  @Test
  void aBrokerBeyondLoopbackIsCheckedWithTheOrdinaryToken() throws Exception {
    String[] settings = {"listen=0.0.0.0:" + System.getenv("GUARDED_PORT"), "auth.token=secret"};
    try (var context = start(PORT, 0, settings)) {
      assertTrue(health(context).startsWith("UP"), health(context));
      context.getBean(LockClient.class).lock(name).close();
    }
    refuses(List.of("database 3", "admin token"), PORT, 3, settings);
  }

  @Test
  void aBrokerThatComesLateIsCheckedThen(@TempDir Path folder) throws Exception {
    Path socket = folder.resolve("socket");
    try (var right = start(PORT, 0, "client.address=unix:" + socket);
        var wrong = start(PORT, 3, "client.address=unix:" + socket)) {
      assertTrue(wrong.isActive());
      assertTrue(health(right).startsWith("DOWN"));
      Files.createSymbolicLink(socket, Path.of(BROKER.substring("unix:".length())));
      eventually(() -> !wrong.isActive());
      assertTrue(right.isActive());
    }
  }

  @Test
  void aRedisThatSpringCannotReachDoesNotStopTheStart() {
    int closed = Integer.parseInt(System.getenv("CLOSED_PORT"));
    try (var context = start(closed, 0, "client.address=" + BROKER)) {
      assertTrue(context.isActive());
    }
  }

  @Test
  void aMisspeltKeyIsRefused() {
    refuses(List.of("lockbroker.client.adress"), PORT, 0, "client.adress=" + BROKER);
  }
}
