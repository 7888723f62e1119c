package lockbroker;

import io.grpc.Status;

/** A refusal or a failure. Busy, lost and unavailable each have a subclass. */
public class LockbrokerException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;

  LockbrokerException(Status.Code code, String message) {
    super(message);
    this.code = code;
  }

  /** The status that the broker gave, or would have given. */
  public Status.Code code() {
    return code;
  }

  static LockbrokerException of(Status.Code code, String message) {
    return switch (code) {
      case ABORTED -> new LockBusyException(message);
      case UNAVAILABLE -> new BrokerUnavailableException(message);
      default -> new LockbrokerException(code, code + ": " + message);
    };
  }

  /** Why a stream ended: unavailable, if another stream may fare better. */
  static LockbrokerException ofStream(Status status) {
    String message = status.getDescription() == null ? "the stream ended" : status.getDescription();
    if (status.getCause() != null) {
      message += ": " + status.getCause().getMessage();
    }
    return switch (status.getCode()) {
      case UNAUTHENTICATED, PERMISSION_DENIED, INVALID_ARGUMENT, FAILED_PRECONDITION,
          RESOURCE_EXHAUSTED, UNIMPLEMENTED -> of(status.getCode(), message);
      default -> new BrokerUnavailableException(message);
    };
  }

  static LockbrokerException closed() {
    return new LockbrokerException(Status.Code.CANCELLED, "the client was closed");
  }
}
