package lockbroker;

import io.grpc.ManagedChannel;
import io.grpc.netty.shaded.io.netty.channel.EventLoopGroup;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import lockbroker.v1.AcquireRequest;
import lockbroker.v1.BrokerGrpc;
import lockbroker.v1.SessionCommand;

/** Turns the application's calls into the commands of one {@link Session}. */
final class SessionClient implements LockClient {
  private final ManagedChannel channel;
  private final EventLoopGroup loop;
  private final Beacon beacon;
  private final Session session;
  private final Inspector inspector;
  private final Cache cache;
  private final boolean sticky;
  private final ThreadLocal<Owner> owners = ThreadLocal.withInitial(Owner::new);
  private final ClientSemaphore.Ledger semaphores = new ClientSemaphore.Ledger();

  SessionClient(
      ManagedChannel channel, EventLoopGroup loop, Callbacks callbacks, ClientBuilder settings) {
    this.channel = channel;
    this.loop = loop;
    beacon = new Beacon(callbacks.threads);
    session = new Session(channel, loop.next(), beacon, callbacks, settings);
    inspector = new Inspector(channel);
    cache = new Cache(session);
    sticky = settings.sticky;
  }

  @Override
  public Hold lock(String name, LockOptions options) throws InterruptedException {
    Wait.checkInterrupt();
    return Wait.INTERRUPTIBLY.on(session, acquire(name, options, Identity.task(), Wait.DIRECT));
  }

  @Override
  public CompletableFuture<Hold> lockAsync(String name, LockOptions options) {
    Command command = acquire(name, options, "", session.callbacks);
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
    return threadLock(ThreadLock.union(session, locks)).sticky(ThreadLock.allSticky(locks));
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
    return cache.getOrLoad(key, options, () -> new Loaded(loader.load(), 0, true));
  }

  @Override
  public <E extends Exception> Optional<byte[]> getOrCompute(
      String key, LoadOptions options, Loaded.Source<E> loader) throws E, InterruptedException {
    return cache.getOrLoad(key, options, loader);
  }

  @Override
  public Optional<CacheEntry> get(String key) throws InterruptedException {
    return cache.get(key);
  }

  @Override
  public boolean put(String key, byte[] value, PutOptions options) throws InterruptedException {
    return cache.put(key, value, options);
  }

  @Override
  public void invalidate(String key) throws InterruptedException {
    cache.invalidate(key);
  }

  @Override
  public long clear(String prefix) throws InterruptedException {
    return cache.clear(prefix);
  }

  @Override
  public LockInfo inspect(String name) {
    return LockInfo.of(inspector.inspect(name));
  }

  @Override
  public BrokerInfo status(Duration wait) {
    return BrokerInfo.of(inspector.status(wait));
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

  private Command acquire(String name, LockOptions options, String task, Executor answerer) {
    AcquireRequest.Builder request = options.request.toBuilder().setName(name).setTask(task);
    if (!options.saysSticky) {
      request.setSticky(sticky);
    }
    return session.ask(
        name, SessionCommand.newBuilder().setAcquire(request), request.getWaitMs(), answerer);
  }

  private BrokerLock threadLock(Owner.Key key) {
    return new ThreadLock(session, inspector, owners, key, sticky);
  }
}
