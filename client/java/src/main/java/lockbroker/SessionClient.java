package lockbroker;

import com.google.protobuf.ByteString;
import io.grpc.ManagedChannel;
import io.grpc.netty.shaded.io.netty.channel.EventLoopGroup;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import lockbroker.v1.BrokerGrpc;
import lockbroker.v1.FillRequest;
import lockbroker.v1.InvalidateRequest;
import lockbroker.v1.SessionCommand;

/** Turns the application's calls into the commands of one {@link Session}. */
final class SessionClient implements LockClient {
  private final ManagedChannel channel;
  private final EventLoopGroup loop;
  private final Beacon beacon;
  private final Session session;
  private final Inspector inspector;
  private final ThreadLocal<Owner> owners = ThreadLocal.withInitial(Owner::new);
  private final ClientSemaphore.Ledger semaphores = new ClientSemaphore.Ledger();

  SessionClient(ManagedChannel channel, EventLoopGroup loop, Callbacks callbacks) {
    this.channel = channel;
    this.loop = loop;
    beacon = new Beacon(callbacks.threads);
    session = new Session(channel, loop.next(), beacon, callbacks);
    inspector = new Inspector(channel);
  }

  @Override
  public Hold lock(String name, LockOptions options) throws InterruptedException {
    Wait.checkInterrupt();
    return Wait.INTERRUPTIBLY.on(session, acquire(name, options, Wait.DIRECT));
  }

  @Override
  public CompletableFuture<Hold> lockAsync(String name, LockOptions options) {
    Command command = acquire(name, options, session.callbacks);
    command.asked.whenComplete((hold, error) -> {
      if (!(hold instanceof GrantedHold granted && granted.command == command)) {
        session.cancel(command);
      }
    });
    return command.asked;
  }

  @Override
  public BrokerLock getLock(String name) {
    return threadLock(new Owner.Key(List.of(name), false));
  }

  @Override
  public BrokerReadWriteLock getReadWriteLock(String name) {
    return new BrokerReadWriteLock(threadLock(new Owner.Key(List.of(name), true)), getLock(name));
  }

  @Override
  public BrokerLock getMultiLock(BrokerLock... locks) {
    return threadLock(ThreadLock.union(session, locks));
  }

  @Override
  public BrokerSemaphore getSemaphore(String name) {
    return new ClientSemaphore(session, inspector, semaphores, name, 0);
  }

  @Override
  public BrokerSemaphore getSemaphore(String name, int permits) {
    return new ClientSemaphore(
        session, inspector, semaphores, name, ClientSemaphore.atLeast(1, permits));
  }

  @Override
  public CompletableFuture<Void> observe(String name, Consumer<Optional<Leader>> listener) {
    LeaderWatch watch = new LeaderWatch(channel, name, listener);
    session.callbacks.threads.execute(watch);
    return watch.done;
  }

  @Override
  public <E extends Exception> Optional<byte[]> getOrLoad(
      String key, LoadOptions options, Loader<E> loader) throws E, InterruptedException {
    Wait.checkInterrupt();
    Command load = session.ask(
        key, SessionCommand.newBuilder().setGetOrLoad(options.request.toBuilder().setKey(key)),
        options.request.getWaitMs(), Wait.DIRECT);
    GrantedHold turn = (GrantedHold) Wait.INTERRUPTIBLY.on(session, load);
    if (turn == null) {
      return load.cached.getAbsent()
          ? Optional.empty() : Optional.of(load.cached.getValue().toByteArray());
    }
    try {
      Optional<byte[]> value = loader.load();
      fill(turn, FillRequest.newBuilder().setTtlMs(options.ttlMs).setAbsent(value.isEmpty())
          .setValue(value.map(ByteString::copyFrom).orElse(ByteString.EMPTY)));
      return value;
    } finally {
      turn.releaseAsync(); // passes the turn on, unless it was filled
    }
  }

  @Override
  public void invalidate(String key) throws InterruptedException {
    Wait.INTERRUPTIBLY.on(session, session.ask(
        key, SessionCommand.newBuilder().setInvalidate(InvalidateRequest.newBuilder().setKey(key)),
        0, Wait.DIRECT));
  }

  @Override
  public BrokerGrpc.BrokerBlockingStub broker() {
    return BrokerGrpc.newBlockingStub(channel);
  }

  @Override
  public void close() {
    session.close();
    beacon.close();
    channel.shutdownNow();
    loop.shutdownGracefully(1, 5, TimeUnit.SECONDS); // goes on while the last answers go out
  }

  private Command acquire(String name, LockOptions options, Executor answerer) {
    return session.ask(
        name, SessionCommand.newBuilder().setAcquire(options.request.toBuilder().setName(name)),
        options.request.getWaitMs(), answerer);
  }

  private BrokerLock threadLock(Owner.Key key) {
    return new ThreadLock(session, inspector, owners, key);
  }

  /** Fails only for a value that can never be stored. One that merely was not is still good. */
  private static void fill(GrantedHold turn, FillRequest.Builder fill) {
    try {
      Wait.join(turn.end(SessionCommand.newBuilder().setFill(fill), Wait.DIRECT));
    } catch (LockLostException ignored) {
      // The next caller loads again.
    }
  }
}
