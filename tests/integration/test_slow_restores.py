"""A quiet period waits for the long holds that are being restored, and for no others."""

import threading
import time

from tests.integration.losses import HOUR_MS, INDEX, await_quiet_period, quiet_periods
from tests.support import DOWN, Broker, Proxy, eventually

LEASE = 4
# Holds are restored 256 at a time, so about 1,000 a second over this link.
SLOW_LINK = 0.25
COUNT_ENTRIES = "return #redis.call('HSCAN', KEYS[1], 0, 'MATCH', 'h*', 'COUNT', 100000)[2] / 2"
# Sets `turn_at` in the index's state, as another broker would. See index.lua.
TAKE_TURN = """
local clock, format = redis.call('TIME'), '>c8I6I4I6I6I6I4'
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local stored = redis.call('HGET', KEYS[1], 'state')
local state = stored and { struct.unpack(format, stored) } or { 'imagined', 0, 0, 0, now, 0, 0 }
state[6] = now
redis.call('HSET', KEYS[1], 'state', struct.pack(format, unpack(state, 1, 7)))
"""


class Tap(Proxy):
    """Keeps all that the server has sent."""

    replies = b""
    _lock = threading.Lock()

    def _passes(self, link, direction, data):
        if direction == DOWN:
            with self._lock:
                self.replies += data
        return super()._passes(link, direction, data)


def acquire_thousands(broker, name, thousands):
    for part in range(thousands):
        first, *rest = (f"{name}:{part}:{index}" for index in range(1000))
        broker.acquire(first, extra_names=rest, lease_ms=HOUR_MS)


def leave_thousands(redis, name, thousands):
    """Their broker exits, so that only mirrors can restore them."""
    with Broker(redis, lease=LEASE) as granter:
        acquire_thousands(granter, name, thousands)
        eventually(lambda: redis.client.eval(COUNT_ENTRIES, 1, INDEX) == 1000 * thousands)


def start_mirror(own, proxy, name, thousands):
    """Returns the broker once Redis has sent it the index, in which each entry has its name."""
    broker = own(Broker(proxy, lease=LEASE))
    eventually(lambda: proxy.replies.count(name.encode()) >= 1000 * thousands)
    return broker


def count_once_open(broker, redis, name):
    eventually(lambda: quiet_periods(broker))
    broker.wait_ready(timeout=10 * LEASE)
    return len(redis.client.keys(f"{name}:*"))


def test_it_lasts_until_a_slow_broker_has_restored_them_all(own, redis, name):
    proxy = own(Tap(redis))
    leave_thousands(redis, name, 5)
    slow = start_mirror(own, proxy, name, 5)
    proxy.delay(SLOW_LINK, DOWN)
    redis.restart()
    assert count_once_open(slow, redis, name) == 5000


def test_a_broker_that_comes_just_before_its_end_still_has_time(own, redis, name):
    proxy = own(Tap(redis))
    leave_thousands(redis, name, 3)
    late = start_mirror(own, proxy, name, 3)
    proxy.refuse()
    redis.restart()
    newcomer = own(Broker(redis, lease=LEASE, wait="listening"))
    newcomer.wait_for_log("granting resumes in")
    eventually(lambda: newcomer.status().opens_in_ms < 1500)
    proxy.heal()
    proxy.delay(SLOW_LINK / 2, DOWN)
    assert count_once_open(late, redis, name) == 3000


def test_it_waits_for_a_broker_that_knows_more_than_the_index_and_gets_no_turn(own, redis, name):
    proxy = own(Proxy(redis))
    granter = own(Broker(proxy, lease=LEASE))
    acquire_thousands(granter, name, 11)
    granter.wait_for_log("index of long leases is full")
    # A granter needs no turn to restore its own leases. This is too slow for that to be enough.
    proxy.delay(0.7, DOWN)
    redis.client.eval(f"redis.call('FLUSHALL') {TAKE_TURN}", 1, INDEX)

    def opens_without_a_turn():
        redis.client.eval(TAKE_TURN, 1, INDEX)
        return quiet_periods(granter) and granter.is_serving()

    eventually(opens_without_a_turn, timeout=10 * LEASE)
    assert len(redis.client.keys(f"{name}:*")) == 11_000


def test_it_does_not_wait_for_one_that_has_expired_or_is_back(own, redis, name):
    broker = own(Broker(redis, lease=LEASE))
    broker.acquire(f"{name}:lasting", lease_ms=HOUR_MS)
    broker.acquire(f"{name}:expiring", lease_ms=LEASE * 1000 + 300)
    time.sleep(LEASE + 0.4)
    redis.restart()
    await_quiet_period(broker, 0)
    assert quiet_periods(broker) == 1
    assert redis.client.keys(f"{name}:*") == [f"{name}:lasting"]
