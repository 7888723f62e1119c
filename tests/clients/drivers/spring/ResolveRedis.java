import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.Banner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.SpringBootVersion;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.env.StandardEnvironment;
import org.springframework.core.env.SystemEnvironmentPropertySource;
import org.springframework.data.redis.connection.RedisConfiguration.WithAuthentication;
import org.springframework.data.redis.connection.RedisNode;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/**
 * For each line of environment variables, starts an application on the files that are then in the
 * working folder, and answers with the settings of the connection factory that Boot made. The
 * factory is never started. Lines are NAME=value, with tabs between them.
 */
final class ResolveRedis {
  private ResolveRedis() {}

  public static void main(String[] arguments) throws Exception {
    var answers = System.out;
    System.setOut(System.err);
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      StringJoiner answer = new StringJoiner("\t", "", "\n");
      resolve(line).forEach((key, value) -> answer.add(key + "=" + value));
      answers.write(answer.toString().getBytes(StandardCharsets.UTF_8));
      answers.flush();
    }
  }

  private static Map<String, Object> resolve(String line) throws ClassNotFoundException {
    Map<String, Object> variables = new HashMap<>();
    for (String pair : line.split("\t")) {
      variables.put(pair.split("=", 2)[0], pair.split("=", 2)[1]);
    }
    String source = StandardEnvironment.SYSTEM_ENVIRONMENT_PROPERTY_SOURCE_NAME;
    StandardEnvironment environment = new StandardEnvironment();
    environment.getPropertySources()
        .replace(source, new SystemEnvironmentPropertySource(source, variables));
    SpringApplication application = new SpringApplication(Class.forName(
        SpringBootVersion.getVersion().startsWith("3.")
            ? "org.springframework.boot.autoconfigure.data.redis.RedisAutoConfiguration"
            : "org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration"));
    application.setEnvironment(environment);
    application.setBannerMode(Banner.Mode.OFF);
    application.setLazyInitialization(true);
    application.addInitializers(context -> context.getBeanFactory()
        .addBeanPostProcessor(new NeverStart()));
    try (ConfigurableApplicationContext context = application.run()) {
      return describe(context.getBean(LettuceConnectionFactory.class));
    } catch (RuntimeException e) {
      String cause = NestedExceptionUtils.getMostSpecificCause(e).toString();
      return Map.of("error", cause.replaceAll("\\s+", " "));
    }
  }

  private static Map<String, Object> describe(LettuceConnectionFactory factory) {
    Map<String, Object> settings = new TreeMap<>();
    WithAuthentication login = factory.getStandaloneConfiguration();
    if (factory.isRedisSentinelAware()) {
      login = factory.getSentinelConfiguration();
      settings.put("sentinel.master", factory.getSentinelConfiguration().getMaster().getName());
      settings.put("sentinel.nodes", sorted(factory.getSentinelConfiguration().getSentinels()));
    } else if (factory.isClusterAware()) {
      login = factory.getClusterConfiguration();
      settings.put("cluster.nodes", sorted(factory.getClusterConfiguration().getClusterNodes()));
    } else {
      settings.put("host", factory.getHostName());
      settings.put("port", factory.getPort());
    }
    settings.put("database", factory.isClusterAware() ? 0 : factory.getDatabase());
    settings.put("username", login.getUsername() == null ? "" : login.getUsername());
    settings.put("password", login.getPassword().isPresent() ? "******" : "");
    settings.put("ssl.enabled", factory.isUseSsl());
    return settings;
  }

  private static String sorted(Collection<RedisNode> nodes) {
    return String.join(",", nodes.stream().map(RedisNode::asString).sorted().toList());
  }

  private static final class NeverStart implements BeanPostProcessor {
    @Override
    public Object postProcessBeforeInitialization(Object bean, String name) {
      if (bean instanceof LettuceConnectionFactory factory) {
        factory.setEarlyStartup(false);
        factory.setAutoStartup(false);
      }
      return bean;
    }
  }
}
