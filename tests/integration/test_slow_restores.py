"""A quiet period waits for the long holds that are being restored, and for no others."""

import threading
import time

import pytest
from redis.crc import key_slot

from tests.integration.claims import assert_busy, assert_free
from tests.integration.losses import (
    HOUR_MS,
    INDEX,
    await_mirroring,
    await_quiet_period,
    quiet_periods,
)
from tests.support import DOWN, Broker, ClusterRig, Proxy, Redis, eventually, refused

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
    """Returns the broker once Redis has sent it the index, in which each entry has its name."""
    broker = own(Broker(proxy, lease=LEASE))
    eventually(lambda: proxy.replies.count(name.encode()) >= 1000 * thousands)
    return broker


def end_of_quiet_period(redis):
    return int(eventually(lambda: redis.client.hget("lockbroker:master", "opens_at"))) / 1000


def count_once_open(broker, redis, name):
    eventually(lambda: quiet_periods(broker))
    broker.wait_ready(timeout=10 * LEASE)
    return len(redis.client.keys(f"{name}:*"))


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


@pytest.mark.slow
def test_a_slot_that_is_forced_over_waits_for_a_slow_broker(own, name):
    rig = own(ClusterRig(failure_ms=None))
    (indexer,) = rig.owners(INDEX)
    name = next(tag + name for tag in ("{a}", "{b}", "{c}") if indexer not in rig.owners(tag))
    target = next(server for server in rig.servers if server not in (indexer, *rig.owners(name)))
    ways = [own(Tap(server)) for server in rig.servers]
    for server, way in zip(rig.servers, ways, strict=True):
        server.client.config_set("cluster-announce-port", way.port)
    eventually(lambda: all(a.address in rig.command(b, "NODES") for a in ways for b in rig.servers))
    cluster = {"spring.data.redis.cluster.nodes": [way.address for way in ways]}
    with Broker(cluster, lease=LEASE) as granter:
        acquire_thousands(granter, name, 5)
        eventually(lambda: indexer.client.eval(COUNT_ENTRIES, 1, INDEX) == 5000)
    tap = ways[rig.servers.index(indexer)]
    tap.replies = b""
    slow = own(Broker(cluster, lease=LEASE))
    eventually(lambda: tap.replies.count(name.encode()) >= 5000)
    for way in ways:
        way.delay(SLOW_LINK, DOWN)
    rig.command(target, "SETSLOT", key_slot(name.encode()), "NODE", rig.command(target, "MYID"))
    rig.command(target, "BUMPEPOCH")
    assert count_once_open(slow, target, name) == 5000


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


def test_a_hold_that_was_released_in_it_stays_ended_when_it_is_made_longer(own, redis, name):
    """`late` makes it longer and never knew the hold. `granter` returns after its first end."""
    late_way, granters_way = own(Proxy(redis)), own(Proxy(redis))
    late, granter, ender = (
        own(Broker(way, lease=LEASE)) for way in (late_way, granters_way, redis)
    )
    late.acquire(f"{name}:other", lease_ms=HOUR_MS)
    late_way.refuse()
    grant = granter.acquire(name, lease_ms=HOUR_MS)
    await_mirroring([redis])
    granters_way.refuse()
    redis.client.flushall()
    eventually(lambda: redis.client.exists(name))
    assert ender.release(grant.token).was_held
    ender.kill()
    first_end = end_of_quiet_period(redis)
    eventually(lambda: time.time() > first_end - 1.5)
    late_way.heal()
    eventually(lambda: time.time() > first_end + 0.2)
    granters_way.heal()
    await_quiet_period(granter, 0)
    assert_free(granter, name)


def lose_before_a_newcomer(own, redis, name):
    """Returns a long hold's token, the cut way to Redis of its granter, that, and a new broker."""
    way = own(Proxy(redis))
    granter = own(Broker(way, lease=LEASE))
    grant = granter.acquire(name, lease_ms=HOUR_MS)
    await_mirroring([redis])
    way.refuse()
    redis.client.flushall()
    newcomer = own(Broker(redis, lease=LEASE, wait="listening"))
    newcomer.wait_for_log("granting resumes in")
    return grant.token, way, granter, newcomer


def test_a_hold_that_was_released_before_it_was_back_stays_ended(own, redis, name):
    token, way, granter, newcomer = lose_before_a_newcomer(own, redis, name)
    newcomer.release(token)
    newcomer.kill()
    eventually(lambda: time.time() > end_of_quiet_period(redis))
    way.heal()
    await_quiet_period(granter, 0)
    assert_free(granter, name)


def test_a_keep_waits_for_its_hold_to_be_back(own, redis, name):
    token, way, granter, newcomer = lose_before_a_newcomer(own, redis, name)
    with refused("UNAVAILABLE", "keeps trying: quiet period"):
        newcomer.release(token, keep_ms=HOUR_MS // 2)
    way.heal()
    await_quiet_period(granter, 0)
    eventually(lambda: granter.inspect(name).holders[0].expires_in_ms <= HOUR_MS // 2)
    assert_busy(granter, name)
