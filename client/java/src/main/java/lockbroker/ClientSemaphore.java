package lockbroker;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import lockbroker.v1.AcquireRequest;
import lockbroker.v1.LockMode;
import lockbroker.v1.LockState;
import lockbroker.v1.SessionCommand;

/** A semaphore as one client sees it: each acquire is a hold, which a later release ends. */
final class ClientSemaphore implements BrokerSemaphore {
  /** What one client knows of all its semaphores, by name. */
  static final class Ledger {
    private final Map<String, Integer> capacities = new ConcurrentHashMap<>();
    private final Map<String, List<Permits>> held = new HashMap<>();

    private synchronized void add(String name, Permits permits) {
      held.computeIfAbsent(name, unused -> new ArrayList<>()).add(permits);
    }

    /** Strikes out this many permits, and returns the holds that have none left. */
    private synchronized List<Hold> remove(String name, int count) {
      List<Permits> all = held.getOrDefault(name, new ArrayList<>());
      long total = all.stream().mapToLong(Permits::count).sum();
      if (total < count) {
        throw new IllegalStateException(
            "cannot release " + count + " permits of " + name + ": this client holds " + total);
      }
      // A lost hold goes before its like, so that the valid ones cover those who still work.
      Comparator<Permits> order = Comparator.comparing((Permits each) -> each.count != count)
          .thenComparing(each -> each.hold.isValid()).thenComparing(Permits::count);
      List<Hold> emptied = new ArrayList<>();
      for (int left = count; left > 0; ) {
        Permits first = Collections.min(all, order);
        all.remove(first);
        left -= first.count;
        if (left < 0) {
          all.add(new Permits(first.hold, -left));
        } else {
          emptied.add(first.hold);
        }
      }
      if (all.isEmpty()) {
        held.remove(name);
      }
      return emptied;
    }
  }

  private record Permits(Hold hold, int count) {}

  private final Session session;
  private final Inspector inspector;
  private final Ledger ledger;
  private final String name;
  /** Zero if it is the ledger's to know. */
  private final int capacity;

  ClientSemaphore(Session session, Inspector inspector, Ledger ledger, String name, int capacity) {
    this.session = session;
    this.inspector = inspector;
    this.ledger = ledger;
    this.name = name;
    this.capacity = capacity;
  }

  static int atLeast(int least, int permits) {
    if (permits < least) {
      throw new IllegalArgumentException("permits must be at least " + least + ", not " + permits);
    }
    return permits;
  }

  @Override
  public boolean trySetPermits(int permits) {
    return capacity == 0 && ledger.capacities.putIfAbsent(name, atLeast(1, permits)) == null;
  }

  @Override
  public void acquire(int permits) throws InterruptedException {
    Wait.checkInterrupt();
    take(permits, -1, Wait.INTERRUPTIBLY);
  }

  @Override
  public boolean tryAcquire(int permits) {
    return take(permits, 0, Wait.THROUGH_INTERRUPTS);
  }

  @Override
  public boolean tryAcquire(int permits, Duration wait) throws InterruptedException {
    Wait.checkInterrupt();
    return take(permits, LockOptions.millis(wait), Wait.INTERRUPTIBLY);
  }

  @Override
  public void release(int permits) {
    Wait.join(CompletableFuture.allOf(ledger.remove(name, atLeast(0, permits)).stream()
        .map(Hold::releaseAsync).toArray(CompletableFuture<?>[]::new)));
  }

  @Override
  public int availablePermits() {
    LockState state = inspector.inspect(name);
    int free = state.getCapacity() > 0 ? Math.min(state.getCapacity(), capacity()) : capacity();
    for (var holder : state.getHoldersList()) {
      free -= holder.getMode() == LockMode.LOCK_MODE_SEMAPHORE ? holder.getPermits() : free;
    }
    return state.getForeign().isEmpty() ? Math.max(free, 0) : 0;
  }

  private <E extends Exception> boolean take(int permits, int waitMs, Wait<E> wait) throws E {
    if (atLeast(0, permits) == 0) {
      return true;
    }
    SessionCommand.Builder message = SessionCommand.newBuilder().setAcquire(
        AcquireRequest.newBuilder().setName(name).setWaitMs(waitMs).setTask(Identity.task())
            .setMode(LockMode.LOCK_MODE_SEMAPHORE).setCapacity(capacity()).setPermits(permits));
    Hold hold = wait.unlessBusy(session, session.ask(name, message, waitMs, Wait.DIRECT), waitMs);
    if (hold != null) {
      ledger.add(name, new Permits(hold, permits));
    }
    return hold != null;
  }

  private int capacity() {
    int known = capacity > 0 ? capacity : ledger.capacities.getOrDefault(name, 0);
    if (known == 0) {
      throw new IllegalStateException(
          "the size of " + name + " is unknown: call trySetPermits in every process that uses it");
    }
    return known;
  }
}
