package lockbroker;

import com.google.protobuf.ByteString;
import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import java.security.SecureRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import lockbroker.v1.BrokerGrpc;
import lockbroker.v1.Greeting;
import lockbroker.v1.SessionCommand;
import lockbroker.v1.SessionEvent;
import lockbroker.v1.SessionRequest;
import lockbroker.v1.SessionResponse;
import lockbroker.v1.Welcome;

/** One stream at a time: it greets, batches commands and notices silence. On the loop only. */
final class Link extends ClientCall.Listener<SessionResponse> {
  static final String SILENCE = "the broker did not answer in time";
  static final long LONGEST_PAUSE_MS = 250;
  /** Room for a command's tag and length, and the request's other fields. */
  private static final int FRAMING_BYTES = 20;

  private enum Phase { IDLE, GREETING, WELCOMED, BREAKING, CLOSING }

  final CompletableFuture<Void> closed = new CompletableFuture<>();
  /** The last one, or a default broker's. */
  volatile Welcome welcome = Welcome.newBuilder().setHeartbeatMs(1000).setLeaseMs(10_000).build();
  /** A stream was given up for its silence, and the link has sought a welcome ever since. */
  boolean silent;
  private final ManagedChannel channel;
  private final ScheduledExecutorService loop;
  private final Beacon beacon;
  private final Session session;
  private final Greeting greeting;
  private final SessionRequest.Builder batch = SessionRequest.newBuilder();
  private ClientCall<SessionRequest, SessionResponse> call;
  private Phase phase = Phase.IDLE;
  private int batchBytes;
  private int unansweredBeats;
  private long pauseMs;

  Link(ManagedChannel channel, ScheduledExecutorService loop, Beacon beacon, Session session,
      lockbroker.v1.Owner process) {
    this.channel = channel;
    this.loop = loop;
    this.beacon = beacon;
    this.session = session;
    byte[] key = new byte[16];
    new SecureRandom().nextBytes(key);
    greeting =
        Greeting.newBuilder().setSessionKey(ByteString.copyFrom(key)).setOwner(process).build();
  }

  /** Opens a stream if the session needs one. */
  void open() {
    if (phase == Phase.IDLE && !session.isEmpty()) {
      phase = Phase.GREETING;
      unansweredBeats = 0;
      channel.enterIdle(); // the call gets a new connection, with no backoff
      call = channel.newCall(BrokerGrpc.getSessionMethod(), CallOptions.DEFAULT.withExecutor(loop));
      call.start(this, beacon.proof());
      call.request(2);
      batch.clear().addCommands(SessionCommand.newBuilder().setGreeting(greeting));
      write();
    }
  }

  boolean isWelcomed() {
    return phase == Phase.WELCOMED;
  }

  /** Queues the command if the stream has been welcomed. False if no request could hold it. */
  boolean send(SessionCommand command) {
    int bytes = command.getSerializedSize() + FRAMING_BYTES;
    if (!isWelcomed() || bytes > welcome.getMaxRequestBytes()) {
      return !isWelcomed();
    }
    if (batchBytes == 0) {
      loop.execute(this::flush); // behind the commands that other threads have already posted
    } else if (batchBytes + bytes > welcome.getMaxRequestBytes()
        || batch.getCommandsCount() == welcome.getMaxCommands()) {
      write();
    }
    batch.addCommands(command);
    batchBytes += bytes;
    return true;
  }

  void beat() {
    if (++unansweredBeats > 3) {
      silent |= phase == Phase.GREETING || isWelcomed();
      breakOff(Status.UNAVAILABLE.withDescription(SILENCE));
    } else if (isWelcomed()) {
      flush();
      write();
    }
  }

  /** Sends what is queued and half-closes, which frees every hold. */
  void close() {
    if (isWelcomed()) {
      flush();
      call.halfClose();
      phase = Phase.CLOSING;
    } else if (phase != Phase.CLOSING) {
      closed.complete(null);
    }
  }

  @Override
  public void onMessage(SessionResponse response) {
    call.request(1);
    unansweredBeats = 0;
    for (SessionEvent event : response.getEventsList()) {
      if (isWelcomed()) {
        session.onEvent(event, response.getClientTimeMs());
      } else if (phase == Phase.GREETING && event.hasWelcome()) {
        welcome = event.getWelcome();
        phase = Phase.WELCOMED;
        silent = false;
        session.onWelcome();
      } else if (phase == Phase.GREETING) {
        breakOff(Status.FAILED_PRECONDITION.withDescription(
            "the broker is older than this client: upgrade the broker"));
      }
    }
  }

  /** Comes last for each stream, so the next one reads nothing of it. */
  @Override
  public void onClose(Status status, Metadata trailers) {
    breakOff(status);
    loop.schedule(() -> {
      phase = Phase.IDLE;
      silent &= !session.isEmpty();
      open();
    }, pauseMs, TimeUnit.MILLISECONDS);
  }

  private void breakOff(Status status) {
    Phase was = phase;
    if (was == Phase.IDLE || was == Phase.BREAKING) {
      return;
    }
    phase = Phase.BREAKING;
    call.cancel(status.getDescription(), status.asException());
    pauseMs = was == Phase.GREETING ? Math.min(Math.max(2 * pauseMs, 50), LONGEST_PAUSE_MS) : 0;
    if (was == Phase.GREETING) {
      session.onRefusal(status);
    } else if (was == Phase.CLOSING) {
      closed.complete(null);
    }
  }

  private void flush() {
    if (isWelcomed() && batchBytes > 0) {
      write();
    }
  }

  private void write() {
    call.sendMessage(batch.setClientTimeMs(Clock.now()).setTakesRepeats(true).build());
    batch.clear();
    batchBytes = 0;
  }
}
