package lockbroker;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;

/** How a thread blocks for the answer to a command: its hold, or null if it grants nothing. */
interface Wait<E extends Exception> {
  /** Completes a future that only a blocked thread awaits. */
  Executor DIRECT = Runnable::run;
  /** An interrupt leaves nothing held. */
  Wait<InterruptedException> INTERRUPTIBLY = (session, command) -> {
    try {
      return command.asked.get();
    } catch (InterruptedException e) {
      session.cancel(command);
      throw e;
    } catch (ExecutionException e) {
      throw (LockbrokerException) e.getCause().fillInStackTrace();
    }
  };
  Wait<RuntimeException> THROUGH_INTERRUPTS = (session, command) -> join(command.asked);

  Hold on(Session session, Command command) throws E;

  /** Null if the lock stayed busy for the whole wait. A wait with no limit never gives that. */
  default Hold unlessBusy(Session session, Command command, int waitMs) throws E {
    try {
      return on(session, command);
    } catch (LockBusyException e) {
      if (waitMs < 0) {
        throw e;
      }
      return null;
    }
  }

  static <T> T join(CompletableFuture<T> future) {
    try {
      return future.join();
    } catch (CompletionException e) {
      throw (LockbrokerException) e.getCause().fillInStackTrace();
    }
  }

  static void checkInterrupt() throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
  }
}
