package lockbroker;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.stream.Stream;
import lockbroker.Owner.Entry;
import lockbroker.v1.AcquireRequest;
import lockbroker.v1.LockMode;
import lockbroker.v1.LockState;
import lockbroker.v1.Party;
import lockbroker.v1.SessionCommand;

/** A lock that threads own. It has no state: what a thread holds is in its {@link Owner}. */
final class ThreadLock implements BrokerLock {
  private static final int NO_LIMIT = -1;
  private static final int RENEWED = 0;

  private final Session session;
  private final Inspector inspector;
  private final ThreadLocal<Owner> owners;
  private final Owner.Key key;
  private final boolean sticky;

  ThreadLock(Session session, Inspector inspector, ThreadLocal<Owner> owners, Owner.Key key,
      boolean sticky) {
    this.session = session;
    this.inspector = inspector;
    this.owners = owners;
    this.key = key;
    this.sticky = sticky;
  }

  /** The key of a multi-lock made of these locks of the session's. */
  static Owner.Key union(Session session, BrokerLock... locks) {
    List<Owner.Key> keys = Arrays.stream(locks).map(lock -> {
      if (lock instanceof ThreadLock ours && ours.session == session) {
        return ours.key;
      }
      throw new IllegalArgumentException("a multi-lock takes only the locks of its own client");
    }).toList();
    if (keys.stream().map(Owner.Key::shared).distinct().count() != 1) {
      throw new IllegalArgumentException(
          "a multi-lock takes one lock or more: all exclusive, or all read locks");
    }
    return new Owner.Key(
        keys.stream().flatMap(each -> each.names().stream()).distinct().sorted().toList(),
        keys.get(0).shared());
  }

  /** Whether all of these, which {@link #union} has accepted, are sticky. */
  static boolean allSticky(BrokerLock... locks) {
    return Arrays.stream(locks).allMatch(lock -> ((ThreadLock) lock).sticky);
  }

  @Override
  public BrokerLock sticky(boolean wanted) {
    return new ThreadLock(session, inspector, owners, key, wanted);
  }

  @Override
  public String getName() {
    return key.names().get(0);
  }

  @Override
  public void lock() {
    take(NO_LIMIT, RENEWED, Wait.THROUGH_INTERRUPTS);
  }

  @Override
  public void lock(long lease, TimeUnit unit) {
    take(NO_LIMIT, millis(lease, unit), Wait.THROUGH_INTERRUPTS);
  }

  @Override
  public void lockInterruptibly() throws InterruptedException {
    lockInterruptibly(-1, TimeUnit.SECONDS);
  }

  @Override
  public void lockInterruptibly(long lease, TimeUnit unit) throws InterruptedException {
    Wait.checkInterrupt();
    take(NO_LIMIT, millis(lease, unit), Wait.INTERRUPTIBLY);
  }

  @Override
  public boolean tryLock() {
    return take(0, RENEWED, Wait.THROUGH_INTERRUPTS);
  }

  @Override
  public boolean tryLock(long wait, TimeUnit unit) throws InterruptedException {
    return tryLock(wait, -1, unit);
  }

  @Override
  public boolean tryLock(long wait, long lease, TimeUnit unit) throws InterruptedException {
    Wait.checkInterrupt();
    return take(millis(wait, unit), millis(lease, unit), Wait.INTERRUPTIBLY);
  }

  @Override
  public void unlock() {
    Owner owner = owners.get();
    Entry entry = required(owner.find(key));
    Hold hold = entry.hold();
    if (--entry.count == 0) {
      owner.remove(key);
      hold.close();
    } else if (entry.renewed != null && entry.count == entry.renewedFloor) {
      entry.renewed = null; // back to the fixed lease that it was taken under
      entry.disowned = false;
      owner.removeIfRunOut(key);
      hold.close();
    }
  }

  @Override
  public boolean isHeldByCurrentThread() {
    boolean held = false;
    for (Entry entry : owners.get().covering(key)) {
      if (entry.hold().isValid()) {
        held = true;
      } else if (entry.renewed != null) {
        entry.disowned = true;
        entry.renewed.releaseAsync();
      }
    }
    return held;
  }

  @Override
  public int getHoldCount() {
    return owners.get().covering(key).stream().mapToInt(entry -> entry.count).sum();
  }

  @Override
  public Hold hold() {
    return required(owners.get().covering(key).stream().findFirst().orElse(null)).hold();
  }

  @Override
  public boolean isLocked() {
    return remainTimeToLive() != -2;
  }

  @Override
  public long remainTimeToLive() {
    List<LockState> states = key.names().stream().map(inspector::inspect).toList();
    if (!key.shared() && states.stream().anyMatch(state -> !state.getForeign().isEmpty())) {
      return -1;
    }
    return states.stream().flatMap(this::holders)
        .mapToLong(holder -> session.fixedLeases.lessAllowance(holder.getExpiresInMs()))
        .max().orElse(-2);
  }

  @Override
  public boolean forceUnlock() {
    boolean evicted = false;
    for (String name : key.names()) {
      for (long fence : holders(inspector.inspect(name)).map(Party::getFence).distinct().toList()) {
        evicted |= inspector.evict(name, fence);
      }
    }
    Entry own = owners.get().find(key); // the thread must not re-enter before it is told
    if (own != null) {
      owners.get().remove(key);
      Stream.of(own.renewed, own.fixed).filter(hold -> hold != null).forEach(Hold::releaseAsync);
    }
    return evicted;
  }

  @Override
  public Condition newCondition() {
    throw new UnsupportedOperationException("a distributed lock has no conditions");
  }

  private <E extends Exception> boolean take(int waitMs, int leaseMs, Wait<E> wait) throws E {
    Owner owner = owners.get();
    Entry entry = owner.find(key);
    if (entry != null && !entry.disowned && covers(entry, leaseMs)) {
      entry.count++;
      return true;
    }
    GrantedHold hold = (GrantedHold) wait.unlessBusy(session, ask(owner, waitMs, leaseMs), waitMs);
    if (hold == null) {
      return false;
    }
    if (entry == null || entry.disowned || !entry.fixed.isValid()) {
      entry = new Entry();
    }
    if (leaseMs == RENEWED) {
      entry.renewed = hold;
      entry.renewedFloor = entry.count;
    } else {
      Hold shorter = entry.fixed;
      entry.fixed = hold;
      if (shorter != null) {
        shorter.releaseAsync();
      }
    }
    entry.count++;
    owner.put(key, entry);
    if (leaseMs != RENEWED) {
      hold.lost().thenRun(() -> owner.removeIfRunOut(key));
    }
    return true;
  }

  /** Whether what the thread has already lasts as long as it now asks for. */
  private boolean covers(Entry entry, int leaseMs) {
    if (entry.renewed == null) {
      return leaseMs != RENEWED && Clock.now() + leaseMs <= entry.fixed.command.deadline;
    }
    if (!entry.renewed.isValid()) {
      throw new LockLostException("cannot re-enter " + getName() + ": its hold has ended");
    }
    return true;
  }

  private Command ask(Owner owner, int waitMs, int leaseMs) {
    AcquireRequest.Builder request = AcquireRequest.newBuilder()
        .setName(getName()).addAllExtraNames(key.names().subList(1, key.names().size()))
        .setMode(key.shared() ? LockMode.LOCK_MODE_SHARED : LockMode.LOCK_MODE_EXCLUSIVE)
        .setWaitMs(waitMs).setLeaseMs(leaseMs).setReentryKey(owner.reentryKey)
        .setTask(Identity.task());
    SessionCommand.Builder message = leaseMs == RENEWED
        ? SessionCommand.newBuilder().setAcquire(request.setSticky(sticky))
        : SessionCommand.newBuilder().setAcquireFixed(request);
    return session.ask(getName(), message, waitMs, Wait.DIRECT);
  }

  private Stream<Party> holders(LockState state) {
    return state.getHoldersList().stream()
        .filter(holder -> (holder.getMode() == LockMode.LOCK_MODE_SHARED) == key.shared());
  }

  private Entry required(Entry entry) {
    if (entry == null) {
      throw new IllegalMonitorStateException("this thread has not locked "
          + String.join(" with ", key.names()) + ", or its fixed lease has run out");
    }
    return entry;
  }

  private static int millis(long time, TimeUnit unit) {
    return time <= 0 ? 0 : LockOptions.millis(Duration.ofNanos(unit.toNanos(time)));
  }
}
