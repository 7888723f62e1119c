package lockbroker;

import io.grpc.Status;

/** A hold ended before it was released, so others may have had the lock. */
public final class LockLostException extends LockbrokerException {
  private static final long serialVersionUID = 1;

  public LockLostException(String message) {
    super(Status.Code.NOT_FOUND, message);
  }
}
