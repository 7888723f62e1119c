package lockbroker;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import lockbroker.v1.Cached;
import lockbroker.v1.Grant;
import lockbroker.v1.ReleaseRequest;
import lockbroker.v1.SessionCommand;

/**
 * The life of one id on the stream. It belongs to the session's thread, but for validity, which
 * the application reads too and the monitor guards.
 */
final class Call {
  static final long NEVER = Long.MAX_VALUE;

  enum State {
    /** The first command is unanswered. */
    ASKING,
    /** Refused as unavailable; it is asked again while its wait lasts. */
    RESTING,
    /** Granted, and perhaps lost since. The application has yet to let go. */
    GRANTED,
    /** The application awaits the answer to its release or fill. */
    ENDING,
    /** A release is unanswered, and nobody awaits it. */
    OWED,
    FINISHED
  }

  final SessionCommand command;
  final long waitEnds;
  final CompletableFuture<Hold> asked = new CompletableFuture<>();
  CompletableFuture<Void> ended;
  /** Completes whichever of the two futures is awaited. */
  Executor answerer;
  State state = State.ASKING;
  /** When the timer must act; while granted, the end of validity. */
  long due = NEVER;
  /** The stream of its grant has ended. */
  boolean severed;
  int keepMs;
  Grant grant;
  Cached cached;

  private long validUntil;
  private boolean letGo;
  private LockLostException loss;
  private CompletableFuture<LockLostException> lost;

  Call(SessionCommand command, long waitEnds, Executor answerer) {
    this.command = command;
    this.waitEnds = waitEnds;
    this.answerer = answerer;
  }

  boolean isWaiting() {
    return state == State.ASKING || state == State.RESTING;
  }

  synchronized boolean isValid(Session session) {
    if (!letGo && loss == null && session.now() >= validUntil) {
      lose(session, "no renewal came in time");
    }
    return !letGo && loss == null;
  }

  synchronized void validUntil(long deadline) {
    validUntil = deadline;
  }

  synchronized void lose(Session session, String why) {
    if (!letGo && loss == null) {
      LockLostException cause = lossBecause(why);
      loss = cause;
      CompletableFuture<LockLostException> listener = lost;
      if (listener != null) {
        session.callbacks.execute(() -> listener.complete(cause));
      }
    }
  }

  LockLostException lossBecause(String why) {
    String name = command.hasAcquire()
        ? command.getAcquire().getName() : command.getGetOrLoad().getKey();
    return new LockLostException("lost " + name + ": " + why);
  }

  synchronized LockLostException loss() {
    return loss;
  }

  synchronized CompletableFuture<LockLostException> whenLost(Session session) {
    isValid(session);
    if (lost == null) {
      lost = loss == null ? new CompletableFuture<>() : CompletableFuture.completedFuture(loss);
    }
    return lost;
  }

  /** Ends validity, and settles whether there was a loss. True only the first time. */
  synchronized boolean letGo(Session session) {
    isValid(session);
    boolean first = !letGo;
    letGo = true;
    return first;
  }

  /** The first command, with what is left of its wait. */
  SessionCommand repeat(long now) {
    SessionCommand.Builder again = command.toBuilder();
    int left = (int) Math.max(0, waitEnds - now);
    if (command.hasAcquire() && waitEnds != NEVER) {
      again.getAcquireBuilder().setWaitMs(left);
    } else if (command.getGetOrLoad().hasWaitMs()) {
      again.getGetOrLoadBuilder().setWaitMs(left);
    }
    return again.build();
  }

  /** Ends the id on its own stream. Once owed it carries the token, which works on any stream. */
  SessionCommand release() {
    ReleaseRequest.Builder release = ReleaseRequest.newBuilder().setKeepMs(keepMs);
    if (state == State.OWED) {
      release.setTokenBytes(grant.getTokenBytes());
    }
    return SessionCommand.newBuilder().setId(command.getId()).setRelease(release).build();
  }
}
