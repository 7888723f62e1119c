package lockbroker;

import com.google.protobuf.ByteString;
import io.grpc.ManagedChannel;
import io.grpc.netty.shaded.io.netty.channel.EventLoopGroup;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import lockbroker.v1.BrokerGrpc;
import lockbroker.v1.FillRequest;
import lockbroker.v1.InvalidateRequest;
import lockbroker.v1.SessionCommand;

/**
 * Distributed locks through a lockbroker daemon, all on one stream. Share one among all threads.
 *
 * <pre>{@code
 * try (Hold hold = client.lock("lock:inventory:item_5001")) {
 *   deduct(hold.fence());
 * }
 * }</pre>
 *
 * <p>Refusals are {@link LockbrokerException}s. Callbacks on the futures may block.
 */
public final class LockClient implements AutoCloseable {
  private final ManagedChannel channel;
  private final EventLoopGroup loop;
  private final Session session;
  private final ThreadLocal<BrokerLock.Owner> owner =
      ThreadLocal.withInitial(BrokerLock.Owner::new);

  LockClient(ManagedChannel channel, EventLoopGroup loop, Callbacks callbacks) {
    this.channel = channel;
    this.loop = loop;
    session = new Session(channel, loop.next(), callbacks);
  }

  /** A client set up by LOCKBROKER_ADDRESS, _TOKEN, _CA, _CERT and _KEY. */
  public static LockClient create() {
    return builder().build();
  }

  public static ClientBuilder builder() {
    return new ClientBuilder();
  }

  /** Queues for an exclusive lock until it is granted or the thread is interrupted. */
  public Hold lock(String name) throws InterruptedException {
    return lock(name, LockOptions.defaults());
  }

  /**
   * Queues for a lock. The wait outlasts a broker that is absent or restarting.
   *
   * @throws LockBusyException if the wait ran out
   */
  public Hold lock(String name, LockOptions options) throws InterruptedException {
    checkInterrupt();
    return session.await(acquire(name, options, Session.DIRECT));
  }

  public CompletableFuture<Hold> lockAsync(String name) {
    return lockAsync(name, LockOptions.defaults());
  }

  /**
   * Queues for a lock without blocking. Cancelling this very future, or timing it out, leaves the
   * queue and releases a grant that was on its way. If cancel returns false, the hold is yours.
   */
  public CompletableFuture<Hold> lockAsync(String name, LockOptions options) {
    Call call = acquire(name, options, session.callbacks);
    call.asked.whenComplete((hold, error) -> {
      if (hold == null || !hold.belongsTo(call)) {
        session.cancel(call);
      }
    });
    return call.asked;
  }

  /** The exclusive lock of this name, owned by threads and re-entrant. */
  public BrokerLock getLock(String name) {
    return new BrokerLock(session, owner, name, LockOptions.defaults());
  }

  /** Its write lock is the one that {@link #getLock} gives. */
  public BrokerReadWriteLock getReadWriteLock(String name) {
    return new BrokerReadWriteLock(
        new BrokerLock(session, owner, name, LockOptions.defaults().shared()), getLock(name));
  }

  /** Waits to become the leader of {@code name}, shown as {@code label}. Closing resigns. */
  public Hold campaign(String name, String label) throws InterruptedException {
    return lock(name, LockOptions.defaults().label(label));
  }

  /**
   * Tells the listener, on a thread of its own, who leads now and at each change. It is silent
   * while the broker is away. Cancel the future to stop; it fails if the watch is refused.
   */
  public CompletableFuture<Void> observe(String name, Consumer<Optional<Leader>> listener) {
    LeaderWatch watch = new LeaderWatch(channel, name, listener);
    session.callbacks.threads.execute(watch);
    return watch.done;
  }

  public <E extends Exception> Optional<byte[]> getOrLoad(String key, Loader<E> loader)
      throws E, InterruptedException {
    return getOrLoad(key, LoadOptions.defaults(), loader);
  }

  /**
   * Returns the value cached at {@code key}. If there is none, one caller among all clients runs
   * its loader, on its own thread, while the others wait for the result. What a loader throws
   * reaches its caller alone, and a waiter loads instead.
   */
  public <E extends Exception> Optional<byte[]> getOrLoad(
      String key, LoadOptions options, Loader<E> loader) throws E, InterruptedException {
    checkInterrupt();
    Call turn = session.ask(
        SessionCommand.newBuilder().setGetOrLoad(options.request.toBuilder().setKey(key)),
        options.request.getWaitMs(), Session.DIRECT);
    if (session.await(turn) == null) {
      return turn.cached.getAbsent()
          ? Optional.empty() : Optional.of(turn.cached.getValue().toByteArray());
    }
    try {
      Optional<byte[]> value = loader.load();
      fill(turn, FillRequest.newBuilder().setTtlMs(options.ttlMs).setAbsent(value.isEmpty())
          .setValue(value.map(ByteString::copyFrom).orElse(ByteString.EMPTY)).build());
      return value;
    } finally {
      session.end(turn, 0, null, Session.DIRECT); // passes the turn on, unless it was filled
    }
  }

  /** Drops a cached value, and keeps a load that is under way from storing its own. */
  public void invalidate(String key) throws InterruptedException {
    session.await(session.ask(
        SessionCommand.newBuilder().setInvalidate(InvalidateRequest.newBuilder().setKey(key)),
        0, Session.DIRECT));
  }

  /** The generated stub on this client's connection, for calls such as Inspect. */
  public BrokerGrpc.BrokerBlockingStub broker() {
    return BrokerGrpc.newBlockingStub(channel);
  }

  /** Releases every hold and fails every pending call. */
  @Override
  public void close() {
    session.close().copy().completeOnTimeout(null, Session.PATIENCE_MS, TimeUnit.MILLISECONDS)
        .join();
    channel.shutdownNow();
    loop.shutdownGracefully(1, 5, TimeUnit.SECONDS); // goes on while the last answers go out
  }

  static void checkInterrupt() throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
  }

  private Call acquire(String name, LockOptions options, Executor answerer) {
    return session.acquire(options.request.toBuilder().setName(name), answerer);
  }

  /** Fails only for a value that can never be stored. One that merely was not is still good. */
  private void fill(Call turn, FillRequest fill) {
    try {
      Session.join(session.end(turn, 0, fill, Session.DIRECT));
    } catch (LockLostException | BrokerUnavailableException ignored) {
      // The next caller loads again.
    }
  }
}
