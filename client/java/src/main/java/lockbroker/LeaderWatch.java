package lockbroker;

import io.grpc.Context;
import io.grpc.ManagedChannel;
import io.grpc.StatusRuntimeException;
import java.util.Iterator;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import lockbroker.v1.BrokerGrpc;
import lockbroker.v1.InspectRequest;
import lockbroker.v1.LockState;

/** Follows one election, across streams, until {@link #done} is completed or the client closes. */
final class LeaderWatch implements Runnable {
  final CompletableFuture<Void> done = new CompletableFuture<>();
  private final ManagedChannel channel;
  private final InspectRequest request;
  private final Consumer<Optional<Leader>> listener;
  private Optional<Leader> last = Optional.of(new Leader("", -1));

  LeaderWatch(ManagedChannel channel, String name, Consumer<Optional<Leader>> listener) {
    this.channel = channel;
    this.listener = listener;
    request = InspectRequest.newBuilder().setName(name).setHoldersOnly(true).build();
  }

  @Override
  public void run() {
    Context.CancellableContext context = Context.ROOT.withCancellation();
    done.whenComplete((nothing, error) -> context.close());
    try {
      while (!done.isDone() && !channel.isShutdown()) {
        context.run(this::follow);
        Inspector.pauseBeforeRetry(channel);
      }
      done.complete(null);
    } catch (RuntimeException | Error e) {
      done.completeExceptionally(e);
    }
  }

  private void follow() {
    Iterator<LockState> states = BrokerGrpc.newBlockingStub(channel).watch(request);
    while (hasNext(states)) {
      Optional<Leader> leader = states.next().getHoldersList().stream()
          .filter(holder -> !holder.getKept() && !holder.getLender())
          .map(holder -> new Leader(holder.getLabel(), holder.getFence()))
          .findFirst();
      if (!leader.equals(last)) {
        last = leader;
        listener.accept(leader);
      }
    }
  }

  private static boolean hasNext(Iterator<LockState> states) {
    try {
      return states.hasNext();
    } catch (StatusRuntimeException e) {
      LockbrokerException why = LockbrokerException.ofStream(e.getStatus());
      if (why instanceof BrokerUnavailableException) {
        return false;
      }
      throw why;
    }
  }
}
