package lockbroker;

import io.grpc.Status;

/** The lock, or another caller's load, stayed busy for the whole wait. */
public final class LockBusyException extends LockbrokerException {
  private static final long serialVersionUID = 1;

  public LockBusyException(String message) {
    super(Status.Code.ABORTED, message);
  }
}
