package lockbroker;

import io.grpc.ManagedChannel;
import io.grpc.Status;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import lockbroker.Command.State;
import lockbroker.v1.Abandon;
import lockbroker.v1.Grant;
import lockbroker.v1.Renewed;
import lockbroker.v1.SessionCommand;
import lockbroker.v1.SessionEvent;

/**
 * The table of commands, and the rules of docs/sessions.md. Its state belongs to the loop, the
 * thread that owns the socket and never runs the application's code. Any thread may ask, cancel,
 * end and close. Times are the {@link Clock}'s.
 */
final class Session {
  /** How long a release is awaited, and a stalled process excused. */
  static final long PATIENCE_MS = 5000;
  private static final long ENDING_MS = 60_000;

  final Callbacks callbacks;
  final FixedLeases fixedLeases;
  private final ScheduledExecutorService loop;
  private final Link link;
  /** Null if there is none. */
  private final Consumer<LockEvent> hook;
  private final AtomicLong lastId = new AtomicLong();
  private final Map<Long, Command> table = new LinkedHashMap<>();
  private SessionEvent lastCached;
  private boolean closed;
  private Future<?> timer = CompletableFuture.completedFuture(null);
  private long alarm = Command.NEVER;
  private long beatAt;
  private long excusedUntil;

  Session(ManagedChannel channel, ScheduledExecutorService loop, Beacon beacon, Callbacks calls,
      ClientBuilder settings) {
    this.loop = loop;
    callbacks = calls;
    hook = settings.hook;
    link = new Link(channel, loop, beacon, this, Identity.process(settings.program));
    fixedLeases = new FixedLeases(loop, link, callbacks);
    post(this::scheduleBeat);
  }

  /** A negative wait has no limit. */
  Command ask(String name, SessionCommand.Builder message, int waitMs, Executor answerer) {
    message.setId(lastId.incrementAndGet()).setAskedAtMs(Clock.now());
    Command command = new Command(name, message.build(), waitMs, answerer);
    if (hook != null && (message.hasAcquire() || message.hasAcquireFixed())) {
      command.trace = new Trace(hook, callbacks, command.id(),
          message.hasAcquire() ? message.getAcquire() : message.getAcquireFixed());
    }
    post(() -> enter(command));
    return command;
  }

  /** Gives up a command whose caller will not take its answer. */
  void cancel(Command command) {
    post(() -> {
      if (command.state == State.ASKING) {
        withdraw(command, LockbrokerException.of(Status.Code.CANCELLED, "by the caller"));
      } else if (command.state == State.HELD) {
        startEnding(command, command.release().setAskedAtMs(Clock.now()));
      }
    });
  }

  /** Ends a granted command with a release or a fill. Call it only once. */
  CompletableFuture<Void> end(Command command, SessionCommand.Builder message, Executor answerer) {
    CompletableFuture<Void> ended = new CompletableFuture<>();
    message.setId(command.id()).setAskedAtMs(Clock.now());
    post(() -> {
      command.awaited = ended;
      command.answerer = answerer;
      if (command.state == State.LOST) {
        command.answer(new LockLostException(command.loss));
      }
      startEnding(command, message);
    });
    return ended;
  }

  /** Ends everything, and returns once the broker has heard so, or cannot. */
  void close() {
    CompletableFuture.supplyAsync(() -> {
      closed = true;
      fixedLeases.close();
      for (Command command : List.copyOf(table.values())) {
        if (command.state == State.HELD) {
          lose(command, "the client was closed");
        } else if (command.state == State.ASKING) {
          finish(command, LockbrokerException.closed());
        }
      }
      return table.values().stream().filter(Command::awaitsEnd).map(command -> command.awaited)
          .toArray(CompletableFuture<?>[]::new);
    }, this::post).thenCompose(CompletableFuture::allOf).whenCompleteAsync((nothing, error) -> {
      table.clear();
      link.close();
    }, this::post);
    link.closed.join();
  }

  boolean isEmpty() {
    return table.isEmpty();
  }

  void onWelcome() {
    for (Command command : List.copyOf(table.values())) {
      send(command, command.again());
      if (command.isWithdrawn()) {
        link.send(command.release().build());
      }
    }
    scheduleBeat();
  }

  /** A stream has broken with no welcome. */
  void onRefusal(Status status) {
    for (Command command : List.copyOf(table.values())) {
      boolean over = Clock.now() >= command.giveUpAt || LockbrokerException.isLasting(status);
      if (over && command.state == State.ASKING) {
        withdraw(command, LockbrokerException.ofStream(status));
      } else if (over && command.state == State.ENDING) {
        finish(command, unconfirmed(command, LockbrokerException.ofStream(status).getMessage()));
      }
    }
  }

  void onEvent(SessionEvent event, long sent) {
    if (event.hasCached() && !event.getCached().getRepeat()) {
      lastCached = event;
    }
    Command command = table.get(event.getId());
    switch (command == null ? State.DONE : command.state) {
      case ASKING -> onAskingEvent(command, event, sent);
      case HELD -> onHeldEvent(command, event, sent);
      case ENDING -> onEndingEvent(command, event);
      default -> { }
    }
  }

  private void onAskingEvent(Command command, SessionEvent event, long sent) {
    Grant grant = event.getGranted();
    if (event.hasGranted() && sent + grant.getValidMs() <= Clock.now()) {
      send(command, command.again()); // the lock may have passed to another by now
    } else if (event.hasGranted()) {
      command.grant = grant;
      command.takeValidity(
          sent + grant.getValidMs(), grant.getGraceMs(), grant.getReachesMaxHold());
      command.state = State.HELD;
      command.awaited = null;
      if (command.trace != null) {
        command.trace.granted(grant.getFence());
      }
      if (fixedLeases.adopt(command)) {
        table.remove(command.id());
      } else {
        wakeBy(command.deadline);
      }
      command.answerer.execute(() -> command.asked.complete(new GrantedHold(this, command)));
    } else if (event.hasFailed()) {
      finish(command, LockbrokerException.of(event.getFailed()));
    } else if (isCacheAnswer(event)) {
      command.reply = event.hasCached() ? lastCached : event;
      finish(command, null);
    }
  }

  private void onHeldEvent(Command command, SessionEvent event, long sent) {
    if (event.hasRenewed()) {
      Renewed renewed = event.getRenewed();
      command.takeValidity(
          sent + renewed.getValidMs(), renewed.getGraceMs(), renewed.getReachesMaxHold());
    } else if (event.hasLost()) {
      lose(command, event.getLost().getMessage());
    } else if (event.hasFailed()) {
      lose(command, event.getFailed().getMessage());
    }
  }

  private void onEndingEvent(Command command, SessionEvent event) {
    if (event.hasLost()) {
      command.cause = event.getLost().getMessage();
    } else if (event.hasReleased()) {
      finish(command, event.getReleased().getWasHeld() ? null : noteLoss(command, command.cause));
    } else if (isCacheAnswer(event)) {
      command.reply = event;
      finish(command, null);
    } else if (event.hasGranted() && command.message.hasAcquireFixed()) {
      // The grant crossed the cancel and ended the id, so only a release by token frees it.
      SessionCommand.Builder release = command.release().setId(lastId.incrementAndGet());
      release.getReleaseBuilder().setToken(event.getGranted().getToken());
      table.remove(command.id());
      command.message = release.build();
      enter(command);
    } else if (event.hasFailed()) {
      LockbrokerException error = LockbrokerException.of(event.getFailed());
      boolean unavailable = error instanceof BrokerUnavailableException;
      finish(command, unavailable ? unconfirmed(command, error.getMessage()) : error);
    }
  }

  private static boolean isCacheAnswer(SessionEvent event) {
    return switch (event.getKindCase()) {
      case CACHED, FILLED, INVALIDATED, GOT, CLEARED -> true;
      default -> false;
    };
  }

  private void onTimer() {
    long now = Clock.now();
    if (now - alarm > link.welcome.getHeartbeatMs()) {
      excusedUntil = now + PATIENCE_MS;
    }
    boolean beats = now >= beatAt;
    if (beats) {
      link.beat();
    }
    long next = Command.NEVER;
    for (Command command : List.copyOf(table.values())) {
      long due = command.dueAt(excusedUntil, link.silent);
      if (due > now) {
        next = Math.min(next, due);
      } else if (command.state == State.HELD) {
        link.send(command.release().setAbandon(Abandon.getDefaultInstance()).build());
        lose(command, command.cause);
      } else if (command.state == State.ASKING) {
        withdraw(command, LockbrokerException.of(Status.Code.UNAVAILABLE, Link.SILENCE));
      } else {
        command.answer(unconfirmed(command, Link.SILENCE));
      }
    }
    alarm = Command.NEVER;
    if (beats) {
      scheduleBeat();
    }
    wakeBy(Math.min(next, beatAt));
  }

  private void scheduleBeat() {
    beatAt = Clock.now() + link.welcome.getHeartbeatMs();
    wakeBy(beatAt);
  }

  private void wakeBy(long time) {
    if (time < alarm) {
      alarm = time;
      timer.cancel(false);
      timer = loop.schedule(this::onTimer, time - Clock.now(), TimeUnit.MILLISECONDS);
    }
  }

  /** Once the loop has stopped, the table is empty and a task can only give its caller an error. */
  private void post(Runnable task) {
    try {
      loop.execute(task);
    } catch (RejectedExecutionException stopped) {
      task.run();
    }
  }

  private void enter(Command command) {
    if (closed) {
      finish(command, LockbrokerException.closed());
    } else {
      table.put(command.id(), command);
      send(command, command.message);
      link.open();
    }
  }

  private void send(Command command, SessionCommand message) {
    command.wasSent |= link.isWelcomed();
    if (!link.send(fixedLeases.withAllowance(message))) {
      link.send(command.release().build()); // passes on the turn of a load
      finish(command, LockbrokerException.of(Status.Code.INVALID_ARGUMENT,
          "the request is larger than " + link.welcome.getMaxRequestBytes() + " bytes"));
    }
  }

  /** Answers its caller, and stays to free a grant that the client has not read. */
  private void withdraw(Command command, LockbrokerException error) {
    finish(command, error);
    if (command.wasSent && !command.isPlainCacheCall()) {
      command.state = State.ENDING;
      command.giveUpAt = Clock.now() + ENDING_MS;
      table.put(command.id(), command);
      link.send(command.release().build());
    }
  }

  private void startEnding(Command command, SessionCommand.Builder message) {
    if (!table.containsKey(command.id())) { // the broker may not know the id either
      message.getReleaseBuilder().setToken(command.grant.getToken());
      fixedLeases.forget(command);
    }
    if (command.trace != null) {
      command.trace.letGo();
    }
    if (message.getAskedAtMs() < command.deadline) {
      command.cause = "Redis no longer had it";
    }
    command.state = State.ENDING;
    command.message = message.setGeneration(command.generation).build();
    command.giveUpAt = message.getAskedAtMs() + ENDING_MS;
    enter(command);
  }

  private void lose(Command command, String cause) {
    command.endTrace(noteLoss(command, cause));
    command.lose(callbacks);
    table.remove(command.id());
  }

  private LockLostException noteLoss(Command command, String cause) {
    if (command.loss == null && !command.isWithdrawn()) {
      command.loss = "lost " + command.name + ": " + cause;
      callbacks.warn(command.loss);
    }
    return new LockLostException(command.loss);
  }

  /** What the caller of an unconfirmed release is told: nothing, if its work was protected. */
  private LockbrokerException unconfirmed(Command command, String why) {
    if (command.message.getAskedAtMs() >= command.deadline) {
      return noteLoss(command, command.cause);
    } else if (command.awaitsEnd()) {
      String ending = command.message.hasFill() ? "the storing of " : "the release of ";
      callbacks.warn(ending + command.name + " is unconfirmed: " + why);
    }
    return null;
  }

  private void finish(Command command, LockbrokerException error) {
    command.answer(error);
    command.state = State.DONE;
    table.remove(command.id());
  }
}
