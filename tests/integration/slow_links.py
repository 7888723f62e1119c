"""Helpers for the tests in which long holds are restored slowly or late."""

import re
import threading

from tests.integration.losses import HOUR_MS, INDEX, quiet_periods
from tests.support import DOWN, Broker, Proxy, eventually

LEASE = 4
# Holds are restored 256 at a time, so about 1,000 a second over this link.
SLOW_LINK = 0.25
COUNT_ENTRIES = "return #redis.call('HSCAN', KEYS[1], 0, 'MATCH', 'h*', 'COUNT', 100000)[2] / 2"


class Tap(Proxy):
    """Keeps all that the server has sent."""

    replies = b""
    _lock = threading.Lock()

    def _passes(self, link, direction, data):
        if direction == DOWN:
            with self._lock:
                self.replies += data
        return super()._passes(link, direction, data)

    def await_thousands(self, name, thousands):
        """Waits for the index's entries. Each has its name, and some may be sent twice."""
        entry = re.compile(rf"{re.escape(name)}:\d+:\d+".encode())
        eventually(lambda: len(set(entry.findall(self.replies))) == 1000 * thousands)


def acquire_thousands(broker, name, thousands, kept=False):
    for part in range(thousands):
        first, *rest = (f"{name}:{part}:{index}" for index in range(1000))
        grant = broker.acquire(first, extra_names=rest, lease_ms=LEASE * 1000 if kept else HOUR_MS)
        if kept:
            assert broker.release(grant.token, keep_ms=HOUR_MS).was_held


def leave_thousands(redis, name, thousands, kept=False):
    """Their broker exits, so that only mirrors can restore them."""
    with Broker(redis, lease=LEASE) as granter:
        acquire_thousands(granter, name, thousands, kept)
        eventually(lambda: redis.client.eval(COUNT_ENTRIES, 1, INDEX) == 1000 * thousands)


def start_mirror(own, proxy, name, thousands):
    """Returns the broker once Redis has sent it the index."""
    broker = own(Broker(proxy, lease=LEASE))
    proxy.await_thousands(name, thousands)
    return broker


def end_of_quiet_period(redis):
    return int(eventually(lambda: redis.client.hget("lockbroker:master", "opens_at"))) / 1000


def count_once_open(broker, redis, name):
    eventually(lambda: quiet_periods(broker))
    broker.wait_ready(timeout=10 * LEASE)
    return len(redis.client.keys(f"{name}:*"))
