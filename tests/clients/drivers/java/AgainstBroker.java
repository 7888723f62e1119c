import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import lockbroker.LockClient;
import lockbroker.v1.AdminGrpc;
import lockbroker.v1.ForceReleaseRequest;
import lockbroker.v1.InspectRequest;
import lockbroker.v1.LockState;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;

/** What the JUnit tests share. test_java.py starts the broker at LOCKBROKER_ADDRESS. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
abstract class AgainstBroker {
  final LockClient client = LockClient.create();
  final String name = "test:" + UUID.randomUUID();

  @AfterEach
  void closeClient() {
    client.close();
  }

  LockState state(String lock) {
    return client.broker().inspect(InspectRequest.newBuilder().setName(lock).build());
  }

  void forceRelease() {
    AdminGrpc.newBlockingStub(client.broker().getChannel())
        .forceRelease(ForceReleaseRequest.newBuilder().setName(name).build());
  }

  void awaitWaiters(int count) throws InterruptedException {
    eventually(() -> state(name).getWaiterCount() == count);
  }

  static void eventually(BooleanSupplier check) throws InterruptedException {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(30);
    while (!check.getAsBoolean()) {
      assertTrue(System.nanoTime() < deadline, "the condition never came true");
      Thread.sleep(20);
    }
  }

  /** Runs on another thread. Cancelling it interrupts that thread. */
  static <T> FutureTask<T> elsewhere(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    new Thread(task).start();
    return task;
  }
}
