package lockbroker;

import lockbroker.v1.BrokerStatus;

/**
 * What a broker says of itself.
 *
 * @param granting whether it can grant locks now
 * @param detail why it is not granting, in words
 * @param redis the Redis that its settings name, in words and without credentials
 * @param dev it was started with {@code --dev}, on a Redis of its own
 */
public record BrokerInfo(String id, String version, boolean granting, String detail,
    String topology, String redis, int database, boolean dev) {

  static BrokerInfo of(BrokerStatus status) {
    return new BrokerInfo(status.getId(), status.getVersion(), status.getGranting(),
        status.getDetail(), status.getTopology(), status.getRedis(), status.getDatabase(),
        status.getDev());
  }
}
