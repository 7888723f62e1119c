import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Server;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.net.InetSocketAddress;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import lockbroker.LockClient;
import lockbroker.LockOptions;
import lockbroker.v1.AcquireRequest;
import lockbroker.v1.BrokerGrpc;
import lockbroker.v1.Failed;
import lockbroker.v1.SessionCommand;
import lockbroker.v1.SessionEvent;
import lockbroker.v1.SessionRequest;
import lockbroker.v1.SessionResponse;
import lockbroker.v1.Welcome;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;

/** What a client whose default is sticky asks for, as seen by a broker that refuses it all. */
@Timeout(60)
class RequestsTest extends BrokerGrpc.BrokerImplBase {
  private final BlockingQueue<AcquireRequest> acquires = new LinkedBlockingQueue<>();
  private Server server;
  private LockClient client;

  @BeforeEach
  void start() throws Exception {
    server = NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
        .addService(this).build().start();
    client = LockClient.builder().address("127.0.0.1:" + server.getPort()).sticky(true).build();
  }

  @AfterEach
  void stop() {
    client.close();
    server.shutdownNow();
  }

  @Test
  void theDefaultCoversAllButFairLocksAndElections() throws Exception {
    assertTrue(sentBy(() -> client.lock("a")).getSticky());
    assertTrue(sentBy(() -> client.lockAsync("a").get()).getSticky());
    assertTrue(sentBy(client.getLock("a")::lock).getSticky());
    assertTrue(sentBy(client.getReadWriteLock("a").readLock()::lock).getSticky());
    assertFalse(sentBy(client.getFairLock("a")::lock).getSticky());
    assertFalse(sentBy(client.getMultiLock(client.getFairLock("a"))::lock).getSticky());
    assertFalse(sentBy(() -> client.campaign("a", "me")).getSticky());
    LockOptions plain = LockOptions.defaults().sticky(false).label("set afterwards");
    assertFalse(sentBy(() -> client.lock("a", plain)).getSticky());
  }

  @Test
  void aThreadThatBlocksIsNamedAndNoTwoShareAName() throws Exception {
    String task = sentBy(() -> client.lock("a")).getTask();
    assertTrue(task.startsWith(Thread.currentThread().getName()));
    assertEquals(task, sentBy(client.getLock("a")::lock).getTask());
    assertEquals(task, sentBy(client.getSemaphore("a", 1)::acquire).getTask());
    assertEquals("", sentBy(() -> client.lockAsync("a").get()).getTask());
    new Thread(() -> client.getLock("a").tryLock(), Thread.currentThread().getName()).start();
    assertNotEquals(task, acquires.take().getTask());
  }

  private AcquireRequest sentBy(Executable call) throws InterruptedException {
    assertThrows(Exception.class, call);
    return acquires.take();
  }

  private SessionEvent.Builder answer(SessionCommand command) {
    SessionEvent.Builder event = SessionEvent.newBuilder().setId(command.getId());
    if (command.hasGreeting()) {
      return event.setWelcome(
          Welcome.newBuilder().setHeartbeatMs(60_000).setMaxCommands(9).setMaxRequestBytes(999));
    }
    acquires.add(command.getAcquire());
    return event.setFailed(Failed.newBuilder().setCode(Status.Code.ABORTED.value()));
  }

  @Override
  public StreamObserver<SessionRequest> session(StreamObserver<SessionResponse> responses) {
    return new StreamObserver<>() {
      @Override
      public void onNext(SessionRequest request) {
        SessionResponse.Builder response = SessionResponse.newBuilder();
        request.getCommandsList().forEach(command -> response.addEvents(answer(command)));
        responses.onNext(response.build());
      }

      @Override
      public void onError(Throwable error) {}

      @Override
      public void onCompleted() {
        responses.onCompleted();
      }
    };
  }
}
