package lockbroker.spring;

import java.time.Duration;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletionException;
import lockbroker.Hold;
import lockbroker.LockBusyException;
import lockbroker.LockClient;
import lockbroker.LockLostException;
import lockbroker.LockOptions;
import net.javacrumbs.shedlock.core.AbstractSimpleLock;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.SimpleLock;

/** ShedLock's locks, as holds that the broker renews for up to {@code lockAtMostFor}. */
public final class BrokerLockProvider implements ExtensibleLockProvider {
  private static final Duration LEAST_MAX_HOLD = Duration.ofMillis(10);

  private final LockClient client;
  private final String prefix;

  /** A lock's name is the prefix and then ShedLock's name for it. */
  public BrokerLockProvider(LockClient client, String prefix) {
    this.client = client;
    this.prefix = prefix;
  }

  @Override
  public Optional<SimpleLock> lock(LockConfiguration job) {
    return take(job, UUID.randomUUID().toString());
  }

  private Optional<SimpleLock> take(LockConfiguration job, String reentryKey) {
    Duration atMost = job.getLockAtMostFor();
    LockOptions options = LockOptions.defaults().waitAtMost(Duration.ZERO).sticky(false)
        .maxHold(atMost.compareTo(LEAST_MAX_HOLD) < 0 ? LEAST_MAX_HOLD : atMost)
        .reentryKey(reentryKey);
    try {
      Hold hold = client.lockAsync(prefix + job.getName(), options).join();
      return Optional.of(new JobLock(job, hold, reentryKey));
    } catch (CompletionException e) {
      if (e.getCause() instanceof LockBusyException) {
        return Optional.empty();
      }
      throw e.getCause() instanceof RuntimeException refusal ? refusal : e;
    }
  }

  private final class JobLock extends AbstractSimpleLock {
    private final long grantedAt = System.nanoTime();
    private final Hold hold;
    private final String reentryKey;

    JobLock(LockConfiguration job, Hold hold, String reentryKey) {
      super(job);
      this.hold = hold;
      this.reentryKey = reentryKey;
    }

    /** {@code lockAtLeastFor} counts from the grant, and a keep from the release. */
    @Override
    protected void doUnlock() {
      release(lockConfiguration.getLockAtLeastFor().minusNanos(System.nanoTime() - grantedAt));
    }

    /** A hold's limit is fixed, so a second one re-enters the lock and takes over. */
    @Override
    protected Optional<SimpleLock> doExtend(LockConfiguration job) {
      Optional<SimpleLock> extended = hold.isValid() ? take(job, reentryKey) : Optional.empty();
      release(Duration.ZERO);
      return extended;
    }

    private void release(Duration keep) {
      try {
        hold.releaseAndKeep(keep);
      } catch (LockLostException ignored) {
        // The client has logged it, and to ShedLock a lock that ran out is no error.
      }
    }
  }
}
