package lockbroker.spring;

import io.micrometer.observation.ObservationRegistry;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import lockbroker.ClientBuilder;
import lockbroker.LockClient;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.context.properties.bind.Bindable;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.util.StringUtils;

/** The client bean. Unless told otherwise, it finds the broker by the broker's own settings. */
@AutoConfiguration
@EnableConfigurationProperties(ClientProperties.class)
public class ClientAutoConfiguration {
  @Bean
  @ConditionalOnMissingBean
  LockClient lockClient(ClientProperties properties, Environment environment,
      ObjectProvider<ObservationRegistry> observations,
      ObjectProvider<ClientCustomizer> customizers) {
    Binder binder = Binder.get(environment);
    ClientBuilder builder = LockClient.builder();
    firstOf(properties.address(), text(binder, "lockbroker.address"), listener(binder))
        .ifPresent(builder::address);
    firstOf(properties.token(), text(binder, "lockbroker.token"),
        text(binder, "lockbroker.auth.token")).ifPresent(builder::token);
    firstOf(text(binder, "spring.application.name")).ifPresent(builder::program);
    observations.ifUnique(registry -> builder.onEvent(new LockObservations(registry)));
    customizers.orderedStream().forEach(customizer -> customizer.customize(builder));
    return builder.build();
  }

  /** The broker's first listener, as a process beside it dials it. */
  private static String listener(Binder binder) {
    return binder.bind("lockbroker.listen", Bindable.listOf(String.class)).orElse(List.of())
        .stream().findFirst().orElse("")
        .replaceFirst("^0\\.0\\.0\\.0:", "127.0.0.1:").replaceFirst("^\\[::]:", "[::1]:");
  }

  private static String text(Binder binder, String key) {
    return binder.bind(key, String.class).orElse("");
  }

  private static Optional<String> firstOf(String... values) {
    return Stream.of(values).filter(StringUtils::hasText).findFirst();
  }
}
