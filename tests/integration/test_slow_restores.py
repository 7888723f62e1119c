"""A quiet period waits for the long holds that are being restored, and for no others."""

import time

import pytest

from tests.integration.losses import (
    HOUR_MS,
    INDEX,
    await_mirroring,
    await_quiet_period,
    quiet_periods,
)
from tests.integration.slow_links import (
    LEASE,
    SLOW_LINK,
    Tap,
    acquire_thousands,
    count_once_open,
    end_of_quiet_period,
    leave_thousands,
    start_mirror,
)
from tests.support import DOWN, Broker, Proxy, Redis, eventually

# Sets `turn_at` in the index's state, as another broker would. See index.lua.
TAKE_TURN = """
local clock, format = redis.call('TIME'), '>c8I6I4I6I6I6I4'
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local stored = redis.call('HGET', KEYS[1], 'state')
local state = stored and { struct.unpack(format, stored) } or { 'imagined', 0, 0, 0, now, 0, 0 }
state[6] = now
redis.call('HSET', KEYS[1], 'state', struct.pack(format, unpack(state, 1, 7)))
"""


def count_once_open_without_a_turn(broker, redis, name):
    def is_open():
        redis.client.eval(TAKE_TURN, 1, INDEX)
        return quiet_periods(broker) and broker.is_serving()

    eventually(is_open, timeout=10 * LEASE)
    return len(redis.client.keys(f"{name}:*"))


@pytest.mark.parametrize("kept", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_it_lasts_until_a_slow_broker_has_restored_them_all(own, redis, name, kept):
    proxy = own(Tap(redis))
    leave_thousands(redis, name, 5, kept)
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


@pytest.mark.slow
def test_a_broker_that_has_not_heard_that_it_is_longer_ends_no_hold(own, redis, name):
    """`frozen` wakes just after the first end, and goes on sending restores."""
    ways = own(Tap(redis)), own(Tap(redis))
    leave_thousands(redis, name, 6)
    frozen, healthy = (start_mirror(own, way, name, 6) for way in ways)
    for way in ways:
        way.delay(SLOW_LINK, DOWN)
    redis.client.flushall()
    first_end = end_of_quiet_period(redis)
    eventually(lambda: time.time() > first_end - LEASE / 2 - 0.1)
    frozen.freeze()
    time.sleep(max(first_end + 0.03 - time.time(), 0))
    frozen.thaw()
    assert count_once_open(healthy, redis, name) == 6000


def test_it_waits_for_a_broker_that_gets_no_turn(own, redis, name):
    proxy = own(Tap(redis))
    leave_thousands(redis, name, 5)
    slow = start_mirror(own, proxy, name, 5)
    proxy.delay(SLOW_LINK, DOWN)
    redis.client.eval(f"redis.call('FLUSHALL') {TAKE_TURN}", 1, INDEX)
    assert count_once_open_without_a_turn(slow, redis, name) == 5000


@pytest.mark.heavy
def test_it_waits_for_the_holds_that_a_full_index_refused(own, redis, name):
    """The index survives, as it does on another master of a Cluster."""
    proxy = own(Proxy(redis))
    granter = own(Broker(proxy, lease=LEASE))
    acquire_thousands(granter, name, 11)
    granter.wait_for_log("index of long leases is full")
    await_mirroring([redis])
    # A granter needs no turn to restore its own leases. This is too slow for that to be enough.
    proxy.delay(0.7, DOWN)
    redis.client.eval(TAKE_TURN, 1, INDEX)
    redis.client.delete("lockbroker:master", *redis.client.keys(f"{name}:*"))
    assert count_once_open_without_a_turn(granter, redis, name) == 11_000


def test_it_does_not_wait_for_one_that_has_expired_or_is_back(own, redis, name):
    broker = own(Broker(redis, lease=LEASE))
    broker.acquire(f"{name}:lasting", lease_ms=HOUR_MS)
    broker.acquire(f"{name}:expiring", lease_ms=LEASE * 1000 + 300)
    time.sleep(LEASE + 0.4)
    redis.restart()
    await_quiet_period(broker, 0)
    assert quiet_periods(broker) == 1
    assert redis.client.keys(f"{name}:*") == [f"{name}:lasting"]


def test_it_does_not_wait_for_one_that_an_acl_keeps_from_this_broker(own):
    services = ("orders", "billing")
    rules = {each: f"on >secret ~lockbroker:* ~{each}:* &* +@all" for each in services}
    redis = own(Redis(users=rules, opened=True))
    login = {"spring.data.redis.password": "secret"}
    orders, billing = (
        own(Broker(redis, login, {"spring.data.redis.username": each}, lease=LEASE))
        for each in services
    )
    orders.acquire("orders:job", lease_ms=HOUR_MS)
    billing.acquire("billing:job", lease_ms=HOUR_MS)
    await_mirroring([redis])
    redis.restart()
    await_quiet_period(orders, 0)
    assert quiet_periods(orders) == 1
    assert len(redis.client.keys("*:job")) == 2
