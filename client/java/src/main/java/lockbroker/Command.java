package lockbroker;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import lockbroker.v1.Grant;
import lockbroker.v1.ReleaseRequest;
import lockbroker.v1.Resume;
import lockbroker.v1.SessionCommand;
import lockbroker.v1.SessionEvent;

/** One id in the session's table. Only the loop changes it; others may read what is volatile. */
final class Command {
  static final long NEVER = Long.MAX_VALUE;

  enum State { ASKING, HELD, ENDING, LOST, DONE }

  final CompletableFuture<Hold> asked = new CompletableFuture<>();
  final CompletableFuture<LockLostException> lost = new CompletableFuture<>();
  /** The lock's name, or the cache key. */
  final String name;
  /** What a caller waits for, if any does, and what completes it. */
  CompletableFuture<?> awaited = asked;
  Executor answerer;
  volatile State state = State.ASKING;
  SessionCommand message;
  boolean wasSent;
  int generation;
  long giveUpAt;
  Grant grant;
  volatile long deadline;
  int graceMs;
  /** Why it is lost if its deadline passes, or its release finds it gone. */
  String cause;
  /** What the application is told, once the hold is known to be lost. */
  volatile String loss;
  /** The answer to a cache call. */
  SessionEvent reply = SessionEvent.getDefaultInstance();
  /** Null unless this is an acquire and the client has a hook. */
  Trace trace;

  Command(String name, SessionCommand message, int waitMs, Executor answerer) {
    this.name = name;
    this.message = message;
    this.answerer = answerer;
    giveUpAt = waitMs < 0 ? NEVER : message.getAskedAtMs() + waitMs;
  }

  long id() {
    return message.getId();
  }

  void takeValidity(long newDeadline, int newGraceMs, boolean reachesMaxHold) {
    if (newDeadline >= deadline) {
      deadline = newDeadline;
      graceMs = newGraceMs;
      cause = reachesMaxHold ? "it reached max_hold" : "no renewal came in time";
    }
  }

  /** When the timer loses it, or ends its caller's wait for a release. */
  long dueAt(long excusedUntil, boolean brokerIsSilent) {
    if (state == State.HELD) {
      return Math.min(deadline + graceMs, Math.max(deadline, excusedUntil));
    } else if (state == State.ASKING && brokerIsSilent) {
      return giveUpAt;
    }
    return awaitsEnd() ? message.getAskedAtMs() + Session.PATIENCE_MS : NEVER;
  }

  boolean isWithdrawn() {
    return state == State.ENDING && grant == null;
  }

  /** It leaves nothing to free, and if it were sent again later it could undo a newer write. */
  boolean isPlainCacheCall() {
    return message.hasGet() || message.hasPut() || message.hasClear();
  }

  boolean awaitsEnd() {
    return state == State.ENDING && awaited != null;
  }

  void answer(LockbrokerException error) {
    endTrace(error);
    CompletableFuture<?> future = awaited;
    awaited = null;
    if (future != null) {
      answerer.execute(
          error == null ? () -> future.complete(null) : () -> future.completeExceptionally(error));
    }
  }

  void endTrace(LockbrokerException error) {
    if (trace != null) {
      trace.ended(error);
    }
  }

  void lose(Executor listeners) {
    state = State.LOST;
    listeners.execute(() -> lost.complete(new LockLostException(loss)));
  }

  SessionCommand.Builder release() {
    return SessionCommand.newBuilder().setId(id()).setGeneration(generation)
        .setRelease(ReleaseRequest.getDefaultInstance());
  }

  SessionCommand again() {
    SessionCommand.Builder again = message.toBuilder().setGeneration(++generation);
    if (grant != null) {
      again.setResume(Resume.newBuilder().setToken(grant.getToken()).setDeadlineMs(deadline));
    }
    return again.build();
  }
}
