"""What the conformance cases have in common."""

from tests.support import eventually

LEASE = 3
LONG_LEASE_MS = 120_000  # outlasts any test, so only a release can free the lock
TOKEN = "a-token-for-the-conformance-suite"


def wait_for_waiters(broker, name, count):
    eventually(lambda: broker.inspect(name).waiter_count == count)


def wait_until_gone(redis, *names):
    eventually(lambda: not redis.client.exists(*names))


def take(broker, name):
    """Returns the grant of a lock that stays held for the rest of the test."""
    return broker.acquire(name, wait_ms=30_000, lease_ms=LONG_LEASE_MS)
