package lockbroker;

/** The loaders of other callers, for which this one waited, failed. The message has the cause. */
public final class LoadFailedException extends LockbrokerException {
  private static final long serialVersionUID = 1;

  public LoadFailedException(String message) {
    super(message);
  }
}
