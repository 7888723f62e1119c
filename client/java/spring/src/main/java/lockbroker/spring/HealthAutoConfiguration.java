package lockbroker.spring;

import java.util.Map;
import lockbroker.BrokerInfo;
import lockbroker.LockClient;
import lockbroker.LockbrokerException;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnExpression;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** The health indicator {@code lockbroker}, which is up while the broker can grant locks. */
@AutoConfiguration
@ConditionalOnExpression(
    "${management.health.lockbroker.enabled:${management.health.defaults.enabled:true}}")
public class HealthAutoConfiguration {
  private record Report(String status, Map<String, ?> details) {
    static Report of(LockClient client) {
      try {
        return Status.of(client).map(Report::of).orElseGet(() -> {
          client.inspect("lockbroker-health"); // any client may, and it goes through to Redis
          return new Report("UP", Map.of());
        });
      } catch (LockbrokerException e) {
        return new Report("DOWN", Map.of("error", e.getMessage()));
      }
    }

    static Report of(BrokerInfo info) {
      return info.granting()
          ? new Report("UP", Map.of("broker", info.id(), "version", info.version(),
              "topology", info.topology()))
          : new Report("DOWN", Map.of("broker", info.id(), "error", info.detail()));
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(org.springframework.boot.actuate.health.HealthIndicator.class)
  static class Boot3 {
    @Bean
    org.springframework.boot.actuate.health.HealthIndicator lockbrokerHealthIndicator(
        LockClient client) {
      return () -> {
        Report report = Report.of(client);
        return org.springframework.boot.actuate.health.Health.status(report.status)
            .withDetails(report.details).build();
      };
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(org.springframework.boot.health.contributor.HealthIndicator.class)
  static class Boot4 {
    @Bean
    org.springframework.boot.health.contributor.HealthIndicator lockbrokerHealthIndicator(
        LockClient client) {
      return () -> {
        Report report = Report.of(client);
        return org.springframework.boot.health.contributor.Health.status(report.status)
            .withDetails(report.details).build();
      };
    }
  }
}
