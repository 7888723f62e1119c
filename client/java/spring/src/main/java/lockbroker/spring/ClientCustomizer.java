package lockbroker.spring;

import lockbroker.ClientBuilder;

/** A bean that has the last word on how the {@link lockbroker.LockClient} bean is built. */
@FunctionalInterface
public interface ClientCustomizer {
  void customize(ClientBuilder builder);
}
