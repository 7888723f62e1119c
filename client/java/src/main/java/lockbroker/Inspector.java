package lockbroker;

import com.google.common.util.concurrent.Uninterruptibles;
import io.grpc.ConnectivityState;
import io.grpc.Deadline;
import io.grpc.ManagedChannel;
import io.grpc.Status;
import java.time.Duration;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import lockbroker.v1.AdminGrpc;
import lockbroker.v1.BrokerGrpc;
import lockbroker.v1.BrokerStatus;
import lockbroker.v1.ForceReleaseRequest;
import lockbroker.v1.GetStatusRequest;
import lockbroker.v1.InspectRequest;
import lockbroker.v1.LockState;

/** The calls that travel outside the session. They outlast a restart, and ignore interrupts. */
final class Inspector {
  private final ManagedChannel channel;

  Inspector(ManagedChannel channel) {
    this.channel = channel;
  }

  /** Waits a moment, and makes the next call connect. gRPC would back off for two minutes. */
  static void pauseBeforeRetry(ManagedChannel channel) {
    Uninterruptibles.sleepUninterruptibly(Link.LONGEST_PAUSE_MS, TimeUnit.MILLISECONDS);
    if (channel.getState(false) == ConnectivityState.TRANSIENT_FAILURE) {
      channel.enterIdle();
    }
  }

  LockState inspect(String name) {
    InspectRequest request = InspectRequest.newBuilder().setName(name).build();
    return call(
        deadline -> BrokerGrpc.newFutureStub(channel).withDeadline(deadline).inspect(request));
  }

  BrokerStatus status(Duration wait) {
    return call(LockOptions.millis(wait), deadline -> AdminGrpc.newFutureStub(channel)
        .withDeadline(deadline).getStatus(GetStatusRequest.getDefaultInstance()));
  }

  /** Whether a holder with this fence was there to evict. */
  boolean evict(String name, long fence) {
    ForceReleaseRequest request = ForceReleaseRequest.newBuilder()
        .setName(name).setFence(fence).setReason("forceUnlock").build();
    return call(
        deadline -> AdminGrpc.newFutureStub(channel).withDeadline(deadline).forceRelease(request))
        .getHoldersCount() > 0;
  }

  private <T> T call(Function<Deadline, Future<T>> start) {
    return call(Session.PATIENCE_MS, start);
  }

  private <T> T call(long waitMs, Function<Deadline, Future<T>> start) {
    Deadline deadline = Deadline.after(waitMs, TimeUnit.MILLISECONDS);
    while (!channel.isShutdown()) {
      try {
        return Uninterruptibles.getUninterruptibly(start.apply(deadline));
      } catch (ExecutionException e) {
        Status status = Status.fromThrowable(e);
        if (status.getCode() != Status.Code.UNAVAILABLE
            || deadline.timeRemaining(TimeUnit.MILLISECONDS) < 2 * Link.LONGEST_PAUSE_MS) {
          throw LockbrokerException.ofStream(status);
        }
        pauseBeforeRetry(channel);
      }
    }
    throw LockbrokerException.closed();
  }
}
