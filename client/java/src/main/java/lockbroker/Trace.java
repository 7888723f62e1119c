package lockbroker;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import lockbroker.LockEvent.Kind;
import lockbroker.v1.AcquireRequestOrBuilder;

/** Tells the application's hook of one acquire. It is made by the caller, then used by the loop. */
final class Trace {
  private final Consumer<LockEvent> hook;
  private final Callbacks callbacks;
  private final long id;
  private final String name;
  private final HoldMode mode;
  private final long askedAt = System.nanoTime();
  /** The delivery of the last event, which the next one follows. */
  private CompletableFuture<Void> delivered = CompletableFuture.completedFuture(null);
  private long fence;
  private Duration waited;
  private Duration held;
  private boolean over;

  Trace(Consumer<LockEvent> hook, Callbacks callbacks, long id, AcquireRequestOrBuilder request) {
    this.hook = hook;
    this.callbacks = callbacks;
    this.id = id;
    name = request.getName();
    mode = HoldMode.of(request.getMode());
    deliver(new LockEvent(Kind.WAITING, id, name, mode, 0, Duration.ZERO, Duration.ZERO, null));
  }

  void granted(long grantedFence) {
    fence = grantedFence;
    waited = sinceAsked();
    queue(Kind.GRANTED, Duration.ZERO, null);
  }

  /** The hold's time stops here, though the outcome of its release is yet to come. */
  void letGo() {
    if (held == null) {
      held = sinceAsked().minus(waited);
    }
  }

  /** Only the first call counts. */
  void ended(LockbrokerException error) {
    if (over) {
      return;
    }
    over = true;
    if (waited == null) {
      waited = sinceAsked();
      queue(Kind.NOT_GRANTED, Duration.ZERO, error);
    } else {
      letGo();
      boolean lost = error instanceof LockLostException;
      queue(lost ? Kind.LOST : Kind.RELEASED, held, lost ? error : null);
    }
  }

  private Duration sinceAsked() {
    return Duration.ofNanos(System.nanoTime() - askedAt);
  }

  private void queue(Kind kind, Duration heldFor, LockbrokerException cause) {
    LockEvent event = new LockEvent(kind, id, name, mode, fence, waited, heldFor, cause);
    delivered = delivered.thenRunAsync(() -> deliver(event), callbacks);
  }

  private void deliver(LockEvent event) {
    try {
      hook.accept(event);
    } catch (Throwable e) {
      callbacks.warn("the hook failed on " + event.kind() + " of " + name + ": " + e);
    }
  }
}
