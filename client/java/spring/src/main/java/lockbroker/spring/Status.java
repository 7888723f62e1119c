package lockbroker.spring;

import java.time.Duration;
import java.util.Optional;
import lockbroker.BrokerInfo;
import lockbroker.LockClient;
import lockbroker.LockbrokerException;

/** Asks the broker how it is. */
final class Status {
  private static final Duration WAIT = Duration.ofSeconds(2);

  private Status() {}

  /** Empty from a broker beyond loopback, which answers this only for the admin token. */
  static Optional<BrokerInfo> of(LockClient client) {
    try {
      return Optional.of(client.status(WAIT));
    } catch (LockbrokerException e) {
      if (e.code().name().equals("PERMISSION_DENIED")) {
        return Optional.empty();
      }
      throw e;
    }
  }
}
