package lockbroker;

import io.grpc.Status;

/** The broker, or its Redis, did not answer in time. */
public final class BrokerUnavailableException extends LockbrokerException {
  private static final long serialVersionUID = 1;

  public BrokerUnavailableException(String message) {
    super(Status.Code.UNAVAILABLE, message);
  }
}
