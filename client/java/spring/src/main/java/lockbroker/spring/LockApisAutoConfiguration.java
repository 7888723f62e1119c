package lockbroker.spring;

import lockbroker.LockClient;
import net.javacrumbs.shedlock.core.LockProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.integration.support.locks.LockRegistry;

/** The lock interfaces of other libraries, for an application that has those libraries. */
@AutoConfiguration
public class LockApisAutoConfiguration {
  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(LockProvider.class)
  static class ShedLock {
    @Bean
    @ConditionalOnMissingBean(LockProvider.class)
    BrokerLockProvider lockbrokerLockProvider(LockClient client, ClientProperties properties) {
      return new BrokerLockProvider(client, properties.shedlockPrefix());
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(LockRegistry.class)
  static class Integration {
    @Bean
    @ConditionalOnMissingBean(LockRegistry.class)
    BrokerLockRegistry lockbrokerLockRegistry(LockClient client, ClientProperties properties) {
      return new BrokerLockRegistry(client, properties.registryKey());
    }
  }
}
