package bench;

import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletionStage;
import lockbroker.Hold;
import lockbroker.LockClient;
import lockbroker.LockOptions;

/** Our client, with its default settings. */
final class LockbrokerLibrary implements Library {
  private static final LockOptions EXCLUSIVE = LockOptions.defaults();
  private static final LockOptions SHARED = EXCLUSIVE.shared();

  private final LockClient client;

  LockbrokerLibrary(String address) {
    client = LockClient.builder().address(address).build();
  }

  @Override
  public Handle handle(String name, int caller) {
    return new Handle() {
      private Hold hold;

      @Override
      public void lock(boolean shared) throws InterruptedException {
        hold = client.lock(name, shared ? SHARED : EXCLUSIVE);
      }

      @Override
      public void unlock() {
        hold.close();
      }

      @Override
      public CompletionStage<?> lockAsync(boolean shared) {
        return client.lockAsync(name, shared ? SHARED : EXCLUSIVE).thenAccept(got -> hold = got);
      }

      @Override
      public CompletionStage<?> unlockAsync() {
        return hold.releaseAsync();
      }
    };
  }

  @Override
  public byte[] getOrLoad(String key, Callable<byte[]> loader) throws Exception {
    return client.getOrLoad(key, () -> Optional.of(loader.call())).orElseThrow();
  }

  @Override
  public void close() {
    client.close();
  }
}
