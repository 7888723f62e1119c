package lockbroker;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import lockbroker.v1.ReleaseRequest;
import lockbroker.v1.SessionCommand;

/** The application's handle on a command that was granted: a lock, or the turn to load. */
final class GrantedHold implements Hold {
  final Command command;
  private final Session session;
  private final AtomicBoolean letGo = new AtomicBoolean();

  GrantedHold(Session session, Command command) {
    this.session = session;
    this.command = command;
  }

  @Override
  public long fence() {
    return command.grant.getFence();
  }

  @Override
  public long fence(String name) {
    return name.equals(command.name) ? fence() : command.grant.getExtraFencesOrThrow(name);
  }

  @Override
  public boolean isValid() {
    return !letGo.get() && command.state == Command.State.HELD && Clock.now() < command.deadline;
  }

  @Override
  public CompletableFuture<LockLostException> lost() {
    return command.lost;
  }

  @Override
  public void close() {
    releaseAndKeep(Duration.ZERO);
  }

  @Override
  public void releaseAndKeep(Duration keep) {
    Wait.join(end(release(keep), Wait.DIRECT));
  }

  @Override
  public CompletableFuture<Void> releaseAsync() {
    return releaseAndKeepAsync(Duration.ZERO);
  }

  @Override
  public CompletableFuture<Void> releaseAndKeepAsync(Duration keep) {
    return end(release(keep), session.callbacks);
  }

  /** Only the first call sends its message. The others repeat a loss, if one is known. */
  CompletableFuture<Void> end(SessionCommand.Builder message, Executor answerer) {
    if (!letGo.getAndSet(true)) {
      return session.end(command, message, answerer);
    }
    return command.loss == null ? CompletableFuture.completedFuture(null)
        : CompletableFuture.failedFuture(new LockLostException(command.loss));
  }

  private static SessionCommand.Builder release(Duration keep) {
    return SessionCommand.newBuilder()
        .setRelease(ReleaseRequest.newBuilder().setKeepMs(LockOptions.millis(keep)));
  }
}
