package lockbroker;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import lockbroker.v1.SessionCommand;

/**
 * The holds that nothing renews. They leave the session's table at their grant, since they need
 * no resuming and outlive the client. On the loop only, but for {@link #lessAllowance}.
 */
final class FixedLeases {
  private final ScheduledExecutorService loop;
  private final Link link;
  private final Callbacks callbacks;
  private final Map<Command, Future<?>> timers = new HashMap<>();

  FixedLeases(ScheduledExecutorService loop, Link link, Callbacks callbacks) {
    this.loop = loop;
    this.link = link;
    this.callbacks = callbacks;
  }

  /**
   * The broker takes an allowance for Redis's clocks off a hold's validity: a tenth of its lease,
   * or of the broker's if that is shorter. A fixed lease asks for that much more, so that its
   * holder has all the time that it named. Other commands pass unchanged.
   */
  SessionCommand withAllowance(SessionCommand message) {
    if (!message.hasAcquireFixed()) {
      return message;
    }
    long leaseMs = message.getAcquireFixed().getLeaseMs();
    leaseMs += Math.min(leaseMs / 9, link.welcome.getLeaseMs() / 10);
    SessionCommand.Builder longer = message.toBuilder();
    longer.getAcquireFixedBuilder().setLeaseMs((int) Math.min(leaseMs, Integer.MAX_VALUE));
    return longer.build();
  }

  long lessAllowance(long leftMs) {
    return leftMs - Math.min(leftMs, link.welcome.getLeaseMs()) / 10;
  }

  /** Takes over a command that has just been granted, if it is a fixed lease. */
  boolean adopt(Command command) {
    if (command.message.hasAcquireFixed()) {
      timers.put(command, loop.schedule(
          () -> runOut(command), command.deadline - Clock.now(), TimeUnit.MILLISECONDS));
    }
    return command.message.hasAcquireFixed();
  }

  void forget(Command command) {
    Future<?> timer = timers.remove(command);
    if (timer != null) {
      timer.cancel(false);
    }
  }

  /** The leases go on, but nothing will follow them to their end. */
  void close() {
    timers.keySet().forEach(command -> command.endTrace(null));
  }

  /** It is meant to, so nothing is logged. */
  private void runOut(Command command) {
    timers.remove(command);
    command.loss = "lost " + command.name + ": its fixed lease ran out";
    command.endTrace(null);
    command.lose(callbacks);
  }
}
