package lockbroker;

import com.google.protobuf.ByteString;
import io.grpc.Status;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import lockbroker.v1.Cached;
import lockbroker.v1.ClearRequest;
import lockbroker.v1.FillRequest;
import lockbroker.v1.Filled;
import lockbroker.v1.GetRequest;
import lockbroker.v1.Got;
import lockbroker.v1.InvalidateRequest;
import lockbroker.v1.SessionCommand;
import lockbroker.v1.SessionEvent;

/** The client's cache calls. {@link LockClient} has their contracts. */
final class Cache {
  private static final int LONGEST_FAILURE_BYTES = 1000;

  private record Load(Thread thread, String key) {}

  private final Session session;
  private final Set<Load> running = ConcurrentHashMap.newKeySet();

  Cache(Session session) {
    this.session = session;
  }

  <E extends Exception> Optional<byte[]> getOrLoad(
      String key, LoadOptions options, Loaded.Source<E> loader) throws E, InterruptedException {
    Wait.checkInterrupt();
    Load load = new Load(Thread.currentThread(), key);
    if (!running.isEmpty() && running.contains(load)) {
      throw LockbrokerException.of(Status.Code.FAILED_PRECONDITION,
          "the loader of " + key + " asked for its own key, and would wait for itself");
    }
    Command command = session.ask(
        key, SessionCommand.newBuilder().setGetOrLoad(options.request.toBuilder().setKey(key)),
        options.request.getWaitMs(), Wait.DIRECT);
    GrantedHold turn = (GrantedHold) Wait.INTERRUPTIBLY.on(session, command);
    if (turn == null) {
      return valueOf(command.reply.getCached());
    }
    running.add(load);
    try {
      return load(turn, options, loader);
    } finally {
      running.remove(load);
      turn.releaseAsync(); // passes the turn on, unless it was filled
    }
  }

  Optional<CacheEntry> get(String key) throws InterruptedException {
    Got got = call(key, SessionCommand.newBuilder().setGet(GetRequest.newBuilder().setKey(key)))
        .getGot();
    return got.hasCached()
        ? Optional.of(new CacheEntry(valueOf(got.getCached()))) : Optional.empty();
  }

  boolean put(String key, byte[] value, PutOptions options) throws InterruptedException {
    return call(key, SessionCommand.newBuilder()
        .setPut(options.request.toBuilder().setKey(key).setValue(ByteString.copyFrom(value))))
        .getFilled().getStored();
  }

  void invalidate(String key) throws InterruptedException {
    call(key,
        SessionCommand.newBuilder().setInvalidate(InvalidateRequest.newBuilder().setKey(key)));
  }

  long clear(String prefix) throws InterruptedException {
    return call(prefix,
        SessionCommand.newBuilder().setClear(ClearRequest.newBuilder().setPrefix(prefix)))
        .getCleared().getCount();
  }

  private SessionEvent call(String key, SessionCommand.Builder message)
      throws InterruptedException {
    Command command = session.ask(key, message, 0, Wait.DIRECT);
    Wait.INTERRUPTIBLY.on(session, command);
    return command.reply;
  }

  private <E extends Exception> Optional<byte[]> load(
      GrantedHold turn, LoadOptions options, Loaded.Source<E> loader) throws E {
    Loaded loaded;
    try {
      loaded = loader.load();
    } catch (Throwable e) {
      Filled filled = isCancel(e) ? Filled.getDefaultInstance() : fill(turn, failure(e));
      if (!filled.hasStale() || e instanceof Error) {
        throw e;
      }
      session.callbacks.warn(
          "serving a stale value of " + turn.command.name + ", since its loader failed: " + e);
      return valueOf(filled.getStale());
    }
    if (loaded.store) {
      fill(turn, FillRequest.newBuilder().setAbsent(loaded.value.isEmpty())
          .setValue(loaded.value.map(ByteString::copyFrom).orElse(ByteString.EMPTY))
          .setTtlMs(loaded.ttlMs == 0 ? options.ttlMs : loaded.ttlMs));
    }
    return loaded.value;
  }

  /** Never fails, since the loader's outcome is its caller's whatever becomes of the fill. */
  private Filled fill(GrantedHold turn, FillRequest.Builder fill) {
    try {
      Wait.join(turn.end(SessionCommand.newBuilder().setFill(fill), Wait.DIRECT));
      return turn.command.reply.getFilled();
    } catch (LockbrokerException e) {
      session.callbacks.warn(
          "the load of " + turn.command.name + " was not stored: " + e.getMessage());
      return Filled.getDefaultInstance();
    }
  }

  private static boolean isCancel(Throwable error) {
    return error instanceof InterruptedException || error instanceof CancellationException
        || Thread.currentThread().isInterrupted();
  }

  private static FillRequest.Builder failure(Throwable error) {
    String message = error.getMessage() == null ? "" : ": " + error.getMessage();
    // A broker that knows no failures would store an empty value, but it refuses this TTL.
    return FillRequest.newBuilder().setTtlMs(LoadOptions.NEVER_EXPIRES)
        .setFailure(Text.cut(error.getClass().getName() + message, LONGEST_FAILURE_BYTES));
  }

  private static Optional<byte[]> valueOf(Cached cached) {
    return cached.getAbsent() ? Optional.empty() : Optional.of(cached.getValue().toByteArray());
  }
}
