package lockbroker.spring;

import java.util.ArrayList;
import java.util.List;
import org.springframework.aop.config.AopConfigUtils;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.ImportBeanDefinitionRegistrar;
import org.springframework.context.annotation.Role;
import org.springframework.core.type.AnnotationMetadata;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;

/** Makes {@link WithLock} work. */
@AutoConfiguration
@Import(WithLockAutoConfiguration.Proxies.class)
public class WithLockAutoConfiguration {
  static final String TRANSACTIONS = "org.springframework.transaction.TransactionExecutionListener";

  @Bean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  static WithLockAdvisor withLockAdvisor(ConfigurableListableBeanFactory beans) {
    return new WithLockAdvisor(beans);
  }

  /** Even with {@code spring.aop.auto=false}, the methods must not run unlocked. */
  static class Proxies implements ImportBeanDefinitionRegistrar {
    @Override
    public void registerBeanDefinitions(AnnotationMetadata unused, BeanDefinitionRegistry beans) {
      AopConfigUtils.registerAutoProxyCreatorIfNecessary(beans);
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = TRANSACTIONS)
  static class Transactions {
    /** Boot would hand a listener bean only to the transaction managers that it made itself. */
    @Bean
    static BeanPostProcessor lockedTransactions() {
      return new BeanPostProcessor() {
        @Override
        public Object postProcessBeforeInitialization(Object bean, String name) {
          if (bean instanceof AbstractPlatformTransactionManager manager) {
            List<TransactionExecutionListener> listeners =
                new ArrayList<>(manager.getTransactionExecutionListeners());
            listeners.add(new LockedTransactions());
            manager.setTransactionExecutionListeners(listeners);
          }
          return bean;
        }
      };
    }
  }
}
