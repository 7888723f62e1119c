package lockbroker.spring;

import lockbroker.BrokerLock;
import lockbroker.LockClient;
import org.springframework.integration.support.locks.LockRegistry;
import org.springframework.util.Assert;

/** Spring Integration's locks, named as {@code RedisLockRegistry} names its keys. */
public final class BrokerLockRegistry implements LockRegistry {
  private final LockClient client;
  private final String registryKey;

  public BrokerLockRegistry(LockClient client, String registryKey) {
    this.client = client;
    this.registryKey = registryKey;
  }

  @Override
  public BrokerLock obtain(Object lockKey) {
    Assert.isInstanceOf(String.class, lockKey, "A lock's key must be the same in every process");
    return client.getLock(registryKey + ":" + lockKey);
  }
}
