package lockbroker;

import io.grpc.Status;
import lockbroker.v1.Failed;

/** A refusal or a failure. Busy, lost, unavailable and a failed load each have a subclass. */
public class LockbrokerException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;

  /** With the code {@code UNKNOWN}. */
  public LockbrokerException(String message) {
    this(Status.Code.UNKNOWN, message);
  }

  public LockbrokerException(Status.Code code, String message) {
    super(message);
    this.code = code;
  }

  /** The status that the broker gave, or would have given. */
  public Status.Code code() {
    return code;
  }

  static LockbrokerException of(Failed failed) {
    return of(Status.fromCodeValue(failed.getCode()).getCode(), failed.getMessage());
  }

  static LockbrokerException of(Status.Code code, String message) {
    return switch (code) {
      case ABORTED -> new LockBusyException(message);
      case UNAVAILABLE -> new BrokerUnavailableException(message);
      case UNKNOWN -> new LoadFailedException(message);
      default -> new LockbrokerException(code, code + ": " + message);
    };
  }

  /** Why a stream ended: unavailable, if another stream may fare better. */
  static LockbrokerException ofStream(Status status) {
    if (status.getCause() instanceof LinkageError error) {
      return clash(error);
    }
    String message = status.getDescription() == null ? "the stream ended" : status.getDescription();
    if (status.getCause() != null) {
      message += ": " + status.getCause().getMessage();
    }
    return isLasting(status) || status.getCode() == Status.Code.RESOURCE_EXHAUSTED
        ? of(status.getCode(), message) : new BrokerUnavailableException(message);
  }

  /** Whether every later stream would end the same way. */
  static boolean isLasting(Status status) {
    return switch (status.getCode()) {
      case UNAUTHENTICATED, PERMISSION_DENIED, INVALID_ARGUMENT, FAILED_PRECONDITION,
          UNIMPLEMENTED -> true;
      default -> status.getCause() instanceof LinkageError;
    };
  }

  static LockbrokerException clash(LinkageError error) {
    LockbrokerException clash = of(Status.Code.FAILED_PRECONDITION, "the gRPC or Protobuf jars on"
        + " the class path do not match: align them with grpc-bom, or depend on"
        + " lockbroker-client-shaded");
    clash.initCause(error);
    return clash;
  }

  static LockbrokerException closed() {
    return new LockbrokerException(Status.Code.CANCELLED, "the client was closed");
  }
}
