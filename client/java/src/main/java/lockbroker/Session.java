package lockbroker;

import io.grpc.ManagedChannel;
import io.grpc.Status;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import lockbroker.Call.State;
import lockbroker.v1.AcquireRequest;
import lockbroker.v1.Cached;
import lockbroker.v1.FillRequest;
import lockbroker.v1.SessionCommand;
import lockbroker.v1.SessionEvent;
import lockbroker.v1.SessionResponse;

/**
 * Tracks calls from their first command to their last event. Its state belongs to the thread that
 * owns the socket, which never runs the application's code. Times are milliseconds of {@link #now}.
 */
final class Session implements Stream.Owner {
  /** For futures that only a blocked thread awaits. */
  static final Executor DIRECT = Runnable::run;
  /** How long an answer may be overdue. */
  static final long PATIENCE_MS = 4000;
  static final long REST_MS = 250;

  /** Longer, since a cold JVM spends seconds on its first connection. */
  private static final long CONNECT_MS = 10_000;
  private static final String NO_ANSWER = "the broker did not answer in time";
  private static final String GONE = "gone";

  final Callbacks callbacks;
  private final ScheduledExecutorService loop;
  private final Stream stream;
  private final long start = System.nanoTime();
  private final AtomicLong lastId = new AtomicLong();
  private final Map<Long, Call> calls = new LinkedHashMap<>();
  private boolean closed;
  private Cached lastCached;
  private Future<?> timer = CompletableFuture.completedFuture(null);
  /** When the timer fires: no later than any call is due. */
  private long alarm = Call.NEVER;

  Session(ManagedChannel channel, ScheduledExecutorService loop, Callbacks callbacks) {
    this.loop = loop;
    this.callbacks = callbacks;
    stream = new Stream(channel, loop, this);
  }

  @Override
  public long now() {
    return (System.nanoTime() - start) / 1_000_000 + 1; // the broker takes 0 for no clock
  }

  /** Sends a call's first command. A negative wait has no limit. */
  Call ask(SessionCommand.Builder command, int waitMs, Executor answerer) {
    Call call = new Call(command.setId(lastId.incrementAndGet()).build(),
        waitMs < 0 ? Call.NEVER : now() + waitMs, answerer);
    if (!Stream.fits(call.command)) {
      call.asked.completeExceptionally(Stream.tooLarge());
    } else if (!post(() -> start(call))) {
      call.asked.completeExceptionally(LockbrokerException.closed());
    }
    return call;
  }

  Call acquire(AcquireRequest.Builder request, Executor answerer) {
    return ask(SessionCommand.newBuilder().setAcquire(request), request.getWaitMs(), answerer);
  }

  /** Blocks for the answer. An interrupt leaves nothing held. */
  Hold await(Call call) throws InterruptedException {
    try {
      return call.asked.get();
    } catch (InterruptedException e) {
      cancel(call);
      throw e;
    } catch (ExecutionException e) {
      throw (LockbrokerException) e.getCause().fillInStackTrace();
    }
  }

  static <T> T join(CompletableFuture<T> future) {
    try {
      return future.join();
    } catch (CompletionException e) {
      throw (LockbrokerException) e.getCause().fillInStackTrace();
    }
  }

  void cancel(Call call) {
    post(() -> abandon(call, LockbrokerException.of(Status.Code.CANCELLED, "by the caller")));
  }

  /** Releases a hold, or fills a load. The answer waits for the broker only if it is valid. */
  CompletableFuture<Void> end(Call call, int keepMs, FillRequest fill, Executor answerer) {
    SessionCommand filling = fill == null
        ? null : SessionCommand.newBuilder().setId(call.command.getId()).setFill(fill).build();
    if (filling != null && !Stream.fits(filling)) {
      return CompletableFuture.failedFuture(Stream.tooLarge());
    }
    CompletableFuture<Void> ended = new CompletableFuture<>();
    boolean first = call.letGo(this);
    LockLostException loss = call.loss();
    if (loss != null) {
      ended.completeExceptionally(new LockLostException(loss.getMessage()));
    }
    if (!first || !post(() -> startEnding(call, keepMs, filling, ended, answerer))) {
      ended.complete(null);
    }
    return ended;
  }

  /** Gives up every call. The future completes when the broker has heard so, or cannot. */
  CompletableFuture<Void> close() {
    post(() -> {
      closed = true;
      new ArrayList<>(calls.values()).forEach(call -> abandon(call, LockbrokerException.closed()));
      stream.close();
    });
    return stream.done;
  }

  @Override
  public boolean isIdle() {
    return calls.isEmpty();
  }

  @Override
  public void onOpen() {
    long now = now();
    for (Call call : calls.values()) {
      if (call.state == State.ASKING) {
        sendAsk(call, call.repeat(now));
      } else if (call.state == State.OWED) {
        stream.send(call.release());
      }
    }
  }

  @Override
  public void onResponse(SessionResponse response) {
    for (SessionEvent event : response.getEventsList()) {
      if (event.hasCached() && !event.getCached().getRepeat()) {
        lastCached = event.getCached();
      }
      Call call = calls.get(event.getId());
      if (call != null) {
        onEvent(call, event, response.getClientTimeMs());
      }
    }
  }

  /** Loses every hold. Calls with time left, and releases, stay for the next stream. */
  @Override
  public void onEnd(Status status) {
    long now = now();
    LockbrokerException why = LockbrokerException.ofStream(status);
    for (Call call : new ArrayList<>(calls.values())) {
      if (call.state == State.GRANTED) {
        call.severed = true;
        call.lose(this, "the stream broke: " + why.getMessage());
      } else if (why.code() != Status.Code.UNAVAILABLE
          || call.isWaiting() && now >= call.waitEnds) {
        finish(call, LockbrokerException.ofStream(status));
      } else if (call.state == State.ENDING) {
        stopAwaiting(call, LockbrokerException.ofStream(status));
      }
    }
  }

  private boolean post(Runnable task) {
    try {
      loop.execute(task);
      return true;
    } catch (RejectedExecutionException e) {
      return false;
    }
  }

  private void start(Call call) {
    if (closed) {
      finish(call, LockbrokerException.closed());
    } else {
      calls.put(call.command.getId(), call);
      sendAsk(call, call.command);
    }
  }

  private void sendAsk(Call call, SessionCommand command) {
    // Only the broker knows how long a load waits by default.
    boolean endless = call.waitEnds == Call.NEVER
        || command.hasGetOrLoad() && !command.getGetOrLoad().hasWaitMs();
    call.state = State.ASKING;
    long patience = stream.isOpen() ? PATIENCE_MS : CONNECT_MS;
    setDue(call, endless ? Call.NEVER : Math.max(call.waitEnds, now()) + patience);
    stream.send(command);
  }

  private void startEnding(
      Call call, int keepMs, SessionCommand fill, CompletableFuture<Void> ended, Executor by) {
    if (call.state != State.GRANTED) { // the client closed meanwhile, and released it
      by.execute(() -> ended.complete(null));
      return;
    }
    call.keepMs = keepMs;
    call.ended = ended;
    call.answerer = by;
    if (call.loss() != null) {
      owe(call);
    } else if (call.severed) {
      stopAwaiting(call, new BrokerUnavailableException("the stream broke during the release"));
      owe(call);
    } else {
      call.state = State.ENDING;
      long giveUp = now() + PATIENCE_MS;
      setDue(call, call.due == Call.NEVER ? giveUp : Math.max(call.due, giveUp));
      stream.send(fill == null ? call.release() : fill);
    }
  }

  private void onEvent(Call call, SessionEvent event, long sent) {
    switch (event.getKindCase()) {
      case GRANTED -> {
        if (call.state == State.ASKING) {
          call.state = State.GRANTED;
          call.grant = event.getGranted();
          extend(call, sent + call.grant.getValidMs());
          Hold hold = new Hold(this, call);
          call.answerer.execute(() -> call.asked.complete(hold));
        }
      }
      case RENEWED -> {
        if (call.state == State.GRANTED && call.isValid(this)) {
          extend(call, sent + event.getRenewed().getValidMs());
        }
      }
      case LOST -> {
        String why = event.getLost().getReason().name().replace("REASON_", "");
        call.lose(this, why.toLowerCase(Locale.ROOT));
        if (call.state == State.ENDING) {
          stopAwaiting(call, call.lossBecause(why.toLowerCase(Locale.ROOT)));
        }
      }
      case RELEASED -> {
        if (call.state == State.GRANTED) { // someone else released its token
          call.lose(this, GONE);
        }
        boolean missed = call.state == State.ENDING && !event.getReleased().getWasHeld();
        finish(call, missed ? call.lossBecause(GONE) : null);
      }
      case FAILED -> {
        Status.Code code = Status.fromCodeValue(event.getFailed().getCode()).getCode();
        long again = now() + REST_MS;
        if (code == Status.Code.UNAVAILABLE && call.isWaiting() && again < call.waitEnds) {
          call.state = State.RESTING;
          setDue(call, again);
        } else {
          finish(call, LockbrokerException.of(code, event.getFailed().getMessage()));
        }
      }
      case CACHED -> {
        call.cached = lastCached;
        finish(call, null);
      }
      case FILLED, INVALIDATED -> finish(call, null);
      default -> { } // from a newer broker
    }
  }

  private void onAlarm() {
    long now = now();
    long next = Call.NEVER;
    alarm = 0; // keeps setDue from moving the timer during the walk
    for (Call call : new ArrayList<>(calls.values())) {
      if (call.due <= now) {
        call.due = Call.NEVER;
        switch (call.state) {
          case ASKING -> abandon(call, new BrokerUnavailableException(NO_ANSWER));
          case RESTING -> sendAsk(call, call.repeat(now));
          case GRANTED -> call.isValid(this); // signals the loss
          case ENDING -> stopAwaiting(call, new BrokerUnavailableException(NO_ANSWER));
          default -> { }
        }
      }
      next = Math.min(next, call.due);
    }
    alarm = Call.NEVER;
    setAlarm(next);
  }

  /** Gives up whatever a call has or may yet get. */
  private void abandon(Call call, LockbrokerException why) {
    if (call.isWaiting()) {
      stream.send(call.release()); // also ends a grant that is on its way
      finish(call, why);
    } else if (call.state == State.GRANTED) {
      call.lose(this, why.getMessage());
      owe(call);
    }
  }

  private void owe(Call call) {
    call.state = State.OWED;
    stream.send(call.release());
  }

  private void stopAwaiting(Call call, LockbrokerException why) {
    answer(call.ended, call.answerer, why);
    call.state = State.OWED;
  }

  private void finish(Call call, LockbrokerException error) {
    if (call.isWaiting()) {
      answer(call.asked, call.answerer, error);
    } else if (call.state == State.ENDING) {
      answer(call.ended, call.answerer, error);
    }
    call.state = State.FINISHED;
    call.due = Call.NEVER;
    calls.remove(call.command.getId());
  }

  private static void answer(CompletableFuture<?> future, Executor by, LockbrokerException error) {
    by.execute(
        error == null ? () -> future.complete(null) : () -> future.completeExceptionally(error));
  }

  private void extend(Call call, long deadline) {
    call.validUntil(deadline);
    setDue(call, deadline);
  }

  private void setDue(Call call, long due) {
    call.due = due;
    setAlarm(due);
  }

  private void setAlarm(long due) {
    if (due < alarm) {
      alarm = due;
      timer.cancel(false);
      timer = loop.schedule(this::onAlarm, due - now(), TimeUnit.MILLISECONDS);
    }
  }
}
