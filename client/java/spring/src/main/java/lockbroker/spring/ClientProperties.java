package lockbroker.spring;

import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The keys under {@code lockbroker.client}; docs/clients/spring.md explains them. The broker skips
 * them, so a misspelt one is refused here.
 */
@ConfigurationProperties(prefix = "lockbroker.client", ignoreUnknownFields = false)
record ClientProperties(
    String address,
    String token,
    @DefaultValue("true") boolean checkRedis,
    @DefaultValue("true") boolean cache,
    @DefaultValue("job-lock:default:") String shedlockPrefix,
    @DefaultValue("lock-registry") String registryKey) {

  /** Leaves the token out. */
  @Override
  public String toString() {
    return "lockbroker.client";
  }
}
