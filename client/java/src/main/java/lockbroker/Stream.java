package lockbroker;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.ConnectivityState;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import lockbroker.v1.BrokerGrpc;
import lockbroker.v1.SessionCommand;
import lockbroker.v1.SessionRequest;
import lockbroker.v1.SessionResponse;

/** Keeps a Session call open while its owner has calls, and batches what it sends. Loop only. */
final class Stream extends ClientCall.Listener<SessionResponse> {
  interface Owner {
    long now();

    boolean isIdle();

    /** Commands sent before this were dropped: send what is still unanswered. */
    void onOpen();

    void onResponse(SessionResponse response);

    /** Also called when a stream fails to open. */
    void onEnd(Status status);
  }

  private static final long HEARTBEAT_MS = 1000;
  private static final int MAX_REQUEST_BYTES = (4 << 20) - 64;
  private static final int MAX_BATCH = 4096;

  final CompletableFuture<Void> done = new CompletableFuture<>();
  private final ManagedChannel channel;
  private final ScheduledExecutorService loop;
  private final Owner owner;
  private final Queue<SessionCommand> outbox = new ArrayDeque<>();
  private final Runnable flush = this::flush;
  private ClientCall<SessionRequest, SessionResponse> call;
  private Future<?> heartbeat;
  private boolean open;
  private boolean resting;
  private boolean flushing;
  private boolean closing;

  Stream(ManagedChannel channel, ScheduledExecutorService loop, Owner owner) {
    this.channel = channel;
    this.loop = loop;
    this.owner = owner;
  }

  /** A command that does not fit would break the stream for all callers. */
  static boolean fits(SessionCommand command) {
    return command.getSerializedSize() <= MAX_REQUEST_BYTES;
  }

  static LockbrokerException tooLarge() {
    return LockbrokerException.of(Status.Code.INVALID_ARGUMENT, "the request is larger than 4 MiB");
  }

  /** Makes the next call try to connect. Left alone, gRPC backs off for up to two minutes. */
  static void forgetBackoff(ManagedChannel channel) {
    if (channel.getState(false) == ConnectivityState.TRANSIENT_FAILURE) {
      channel.enterIdle();
    }
  }

  boolean isOpen() {
    return open;
  }

  void send(SessionCommand command) {
    if (open) {
      outbox.add(command);
      flushSoon();
    } else {
      connect();
    }
  }

  /** Sends what is pending, on one last stream if need be, and half-closes. */
  void close() {
    closing = true;
    if (open) {
      flushSoon();
    } else if (owner.isIdle()) {
      done.complete(null);
    }
  }

  @Override
  public void onReady() {
    if (heartbeat == null) {
      open = true;
      heartbeat = loop.scheduleWithFixedDelay(
          this::beat, HEARTBEAT_MS, HEARTBEAT_MS, TimeUnit.MILLISECONDS);
      owner.onOpen();
    }
    flushSoon();
  }

  @Override
  public void onMessage(SessionResponse response) {
    call.request(1);
    owner.onResponse(response);
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    if (heartbeat != null) {
      heartbeat.cancel(false);
    }
    heartbeat = null;
    call = null;
    open = false;
    resting = true;
    outbox.clear();
    forgetBackoff(channel);
    owner.onEnd(status);
    if (closing) {
      done.complete(null);
    } else {
      loop.schedule(this::wake, Session.REST_MS, TimeUnit.MILLISECONDS);
    }
  }

  private void wake() {
    resting = false;
    connect();
  }

  private void connect() {
    if (call == null && !resting && !owner.isIdle()) {
      call = channel.newCall(BrokerGrpc.getSessionMethod(), CallOptions.DEFAULT.withExecutor(loop));
      call.start(this, new Metadata());
      call.request(2);
    }
  }

  private void beat() {
    if (open && call.isReady() && !owner.isIdle()) {
      sendBatch();
    }
  }

  /** The flush queues behind the commands that other threads have already posted. */
  private void flushSoon() {
    if (!flushing) {
      flushing = true;
      loop.execute(flush);
    }
  }

  private void flush() {
    flushing = false;
    while (open && !outbox.isEmpty() && call.isReady()) {
      sendBatch();
    }
    if (open && closing && outbox.isEmpty()) {
      open = false;
      call.halfClose();
    }
  }

  private void sendBatch() {
    SessionRequest.Builder request = SessionRequest.newBuilder();
    int room = MAX_REQUEST_BYTES;
    while (!outbox.isEmpty() && request.getCommandsCount() < MAX_BATCH
        && outbox.peek().getSerializedSize() <= room) {
      room -= outbox.peek().getSerializedSize() + 5; // with its tag and length
      request.addCommands(outbox.remove());
    }
    call.sendMessage(request.setClientTimeMs(owner.now()).setTakesRepeats(true).build());
  }
}
