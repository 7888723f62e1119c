package lockbroker;

import java.time.Duration;
import java.util.List;
import lockbroker.v1.LockState;

/**
 * Who holds a lock and who waits for it.
 *
 * @param waiters in the order in which they will be served
 * @param holderCount how many there are in all; the lists are cut short on a very crowded lock
 * @param capacity the size of a semaphore
 * @param foreign describes the key if another lock client wrote it, and is otherwise empty
 */
public record LockInfo(String name, List<Party> holders, List<Party> waiters, long holderCount,
    long waiterCount, int capacity, String foreign) {

  /**
   * A holder or a waiter.
   *
   * @param broker the id of the broker that it came through
   * @param age how long it has held, or waited
   * @param kept it was released with a keep, and only keeps others out now
   * @param lender it is a broker, which lends the lock to its sticky callers
   */
  public record Party(String label, Owner owner, String broker, HoldMode mode, int permits,
      long fence, Duration age, Duration expiresIn, boolean kept, boolean lender) {}

  /** A process, and perhaps a thread of it. What its client did not say is empty, or zero. */
  public record Owner(String program, String host, long pid, String task) {}

  static LockInfo of(LockState state) {
    return new LockInfo(state.getName(), parties(state.getHoldersList()),
        parties(state.getWaitersList()), state.getHolderCount(), state.getWaiterCount(),
        state.getCapacity(), state.getForeign());
  }

  private static List<Party> parties(List<lockbroker.v1.Party> parties) {
    return parties.stream().map(party -> {
      lockbroker.v1.Owner owner = party.getOwner();
      return new Party(party.getLabel(),
          new Owner(owner.getProgram(), owner.getHost(), owner.getPid(), owner.getTask()),
          party.getBroker(), HoldMode.of(party.getMode()), party.getPermits(), party.getFence(),
          Duration.ofMillis(party.getAgeMs()), Duration.ofMillis(party.getExpiresInMs()),
          party.getKept(), party.getLender());
    }).toList();
  }
}
