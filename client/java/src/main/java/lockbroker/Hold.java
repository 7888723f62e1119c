package lockbroker;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** A granted lock, which the broker renews until it is released. Any thread may use it. */
public final class Hold implements AutoCloseable {
  private final Session session;
  private final Call call;

  Hold(Session session, Call call) {
    this.session = session;
    this.call = call;
  }

  /** Above that of every earlier holder. Send it with each write that the lock guards. */
  public long fence() {
    return call.grant.getFence();
  }

  /** The fence of any of the hold's names. */
  public long fence(String name) {
    return name.equals(call.command.getAcquire().getName())
        ? fence() : call.grant.getExtraFencesOrThrow(name);
  }

  /** False once lost or released. It reads the clock, so it is right even after a long pause. */
  public boolean isValid() {
    return call.isValid(session);
  }

  /** Completes with the cause if the hold is lost before it is released, and otherwise never. */
  public CompletableFuture<LockLostException> lost() {
    return call.whenLost(session);
  }

  /**
   * Releases the hold and waits for the broker to confirm it, even if interrupted. Call it after a
   * loss too. Repeating it is harmless.
   *
   * @throws LockLostException at once, if the hold had been lost
   * @throws BrokerUnavailableException if the hold was valid to its end but the release is
   *     unconfirmed; the client then keeps trying
   */
  @Override
  public void close() {
    releaseAndKeep(Duration.ZERO);
  }

  /** Like {@link #close}, but keeps others out for a while, so that a job is not run twice. */
  public void releaseAndKeep(Duration keep) {
    Session.join(session.end(call, LockOptions.millis(keep), null, Session.DIRECT));
  }

  /** Like {@link #close}, without blocking. Cancelling the future does not stop the release. */
  public CompletableFuture<Void> releaseAsync() {
    return releaseAndKeepAsync(Duration.ZERO);
  }

  /** Like {@link #releaseAndKeep}, without blocking. */
  public CompletableFuture<Void> releaseAndKeepAsync(Duration keep) {
    return session.end(call, LockOptions.millis(keep), null, session.callbacks);
  }

  boolean belongsTo(Call other) {
    return call == other;
  }
}
