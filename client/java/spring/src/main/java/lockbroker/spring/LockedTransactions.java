package lockbroker.spring;

import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Lets a transaction commit only while the locks of its {@link WithLock} methods are held. */
final class LockedTransactions implements TransactionExecutionListener {
  /**
   * Keeps a lock until the caller's transaction ends, since the next holder must see its writes.
   *
   * @return false if the caller has no transaction
   */
  static boolean adopt(Taken taken) {
    return register(new TransactionSynchronization() {
      @Override
      public void beforeCommit(boolean readOnly) {
        taken.verify();
      }

      @Override
      public void afterCompletion(int status) {
        taken.close();
      }
    });
  }

  /** Covers a transaction that begins under the locks. */
  @Override
  public void afterBegin(TransactionExecution transaction, Throwable failure) {
    CurrentHold.Frame innermost = CurrentHold.innermost();
    if (innermost == null || failure != null || !transaction.isNewTransaction()) {
      return;
    }
    register(new TransactionSynchronization() {
      @Override
      public void beforeCommit(boolean readOnly) {
        for (CurrentHold.Frame frame = innermost; frame != null; frame = frame.outer()) {
          frame.taken().verify();
        }
      }
    });
  }

  private static boolean register(TransactionSynchronization synchronization) {
    boolean open = TransactionSynchronizationManager.isActualTransactionActive()
        && TransactionSynchronizationManager.isSynchronizationActive();
    if (open) {
      TransactionSynchronizationManager.registerSynchronization(synchronization);
    }
    return open;
  }
}
