"""Locks on a Redis that evicts keys, as the large managed services' do by default."""

import itertools
import threading
import time

import pytest
from redis.crc import key_slot

from tests.faults.rigs import ClusterRig
from tests.integration.claims import SHARED, Unary, assert_busy, assert_free, semaphore
from tests.integration.facade import Facade
from tests.integration.losses import HOUR_MS, assert_kept, fences, quiet_periods
from tests.integration.redis_helpers import Load, calls
from tests.support import RIGS, Broker, Closing, Redis, eventually, refused
from tests.support.streams import ask_for

VOLATILE = ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"]


def evicting(policy):
    return ["maxmemory 100mb", f"maxmemory-policy {policy}"]


def evict_all_it_may(server):
    limit = server.client.config_get("maxmemory")["maxmemory"]
    before = server.client.info("stats")["evicted_keys"]
    server.client.config_set("maxmemory-eviction-tenacity", 100)
    with server.client.pipeline(transaction=False) as at_once:
        at_once.config_set("maxmemory", 1).ping().config_set("maxmemory", limit).execute()
    return server.client.info("stats")["evicted_keys"] - before


class Churn(Closing):
    """Keeps a server full, and evicting. A key lasts for some seconds, as Redis's LRU needs."""

    def __init__(self, server):
        for number in range(1000):
            server.client.set(f"cache:old:{number}", "x" * 10_000, ex=7200)
        time.sleep(2)
        server.client.config_set("maxmemory", server.client.info()["used_memory"])
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._fill, args=(server.connect(),))
        self._thread.start()

    def _fill(self, client):
        for number in itertools.count():
            if self._stopping.wait(0.005):
                return client.close()
            client.set(f"cache:{number}", "x" * 10_000, ex=7200)

    def close(self):
        self._stopping.set()
        self._thread.join()


@pytest.mark.parametrize("topology", RIGS)
def test_every_kind_of_lock_is_rebuilt_whole_when_its_key_is_evicted(own, claims, name, topology):
    rig = own(RIGS[topology](*evicting("volatile-lru"), failure_ms=None))
    broker, other = (own(Broker(rig, lease=3)) for _ in range(2))
    alone = claims.take(broker, f"{name}:alone")
    fixed = claims.take(broker, f"{name}:fixed", Unary, label="job")
    readers = [claims.take(each, f"{name}:read", **SHARED) for each in (broker, other)]
    held = claims.take(broker, name)
    waiters = [claims.queue(other, name) for _ in range(3)]
    claims.take(broker, f"{name}:kept").release(keep_ms=HOUR_MS)
    before = quiet_periods(other)

    for _ in range(2):
        assert sum(map(evict_all_it_may, rig.masters())) >= 5
        for kind in (":alone", ":fixed", ":read", ":kept", ""):
            assert_busy(other, name + kind)
    assert all(owner.client.pttl(f"{name}:fixed") > 0 for owner in rig.owners(f"{name}:fixed"))
    assert other.inspect(f"{name}:fixed").holders[0].label == "job"
    assert fences(other, f"{name}:read") == [reader.grant.fence for reader in readers]

    for master in rig.masters():
        evict_all_it_may(master)
    for claim in (alone, fixed, *readers, held):
        assert claim.release()
    for waiter in waiters:
        assert waiter.granted().release()
    assert other.force_release(f"{name}:kept").holders
    assert quiet_periods(other) == before
    eventually(lambda: not rig.keys(name) and not rig.keys("register"))


@pytest.mark.parametrize("policy", [*VOLATILE, "allkeys-lru"])
def test_locks_exclude_on_a_redis_that_is_evicting_all_the_time(own, claims, name, policy):
    redis = own(Redis(*evicting(policy), opened=True))
    broker, other = (own(Broker(redis, lease=3)) for _ in range(2))
    held = claims.take(broker, name)
    permits = claims.take(broker, f"{name}:permits", Unary, **semaphore(2, 2))
    own(Churn(redis))
    load = own(Load([broker, other], [f"{name}:hot"]))
    while redis.client.info("stats")["evicted_keys"] < 400:
        other.wait_ready()
        for lock, fields in ((name, {}), (f"{name}:permits", semaphore(2))):
            with pytest.raises(Exception, match=r"ABORTED|quiet period"):
                other.acquire(lock, **fields)
        time.sleep(0.05)
    load.await_progress()
    held.events.expect_nothing()
    assert held.release()
    assert permits.release()


def test_what_runs_out_unreleased_is_swept_from_the_register(own, name):
    redis = own(Redis(*evicting("volatile-lru"), opened=True))
    broker = own(Broker(redis, lease=4))  # so large an acquire is slow on a busy machine
    broker.acquire(name, extra_names=[f"{name}:{index}" for index in range(1000)], lease_ms=1500)
    for _ in range(2):
        broker.acquire(f"{name}:shared", lease_ms=1500, **SHARED)
    assert redis.client.keys("lockbroker:1:copy:*")
    eventually(lambda: not redis.client.keys(f"*{name}*") and not redis.client.keys("*register*"))


@pytest.mark.parametrize("topology", ["standalone", "cluster"])
@pytest.mark.parametrize("also", ["register", "copy"])
def test_a_missing_register_or_copy_is_a_loss(own, claims, name, topology, also):
    rig = own(RIGS[topology](*evicting("allkeys-lru"), failure_ms=None))
    broker, other = (own(Broker(rig, lease=4)) for _ in range(2))
    held = claims.take(broker, name)
    claims.queue(other, name).close()
    (owner,) = rig.owners(name)
    assert owner.client.delete(name, *owner.client.keys(f"lockbroker:1:{also}:*")) == 2
    with refused("UNAVAILABLE", "evicted"):
        other.acquire(name)
    assert_kept(claims, held, other, name)


@pytest.mark.parametrize("policy", ["volatile-lru", "allkeys-random"])
@pytest.mark.parametrize("set_back", [False, True])
def test_no_change_of_the_settings_opens_a_gap(own, claims, redis, name, policy, set_back):
    broker, other = (own(Broker(redis, lease=4)) for _ in range(2))
    held = claims.take(broker, name)
    redis.client.config_set("maxmemory", "100mb", "maxmemory-policy", policy)
    assert evict_all_it_may(redis)
    if set_back:
        redis.client.config_set("maxmemory-policy", "noeviction")
    with pytest.raises(Exception, match=r"ABORTED|quiet period"):
        other.acquire(name)
    assert_kept(claims, held, other, name)


def test_a_server_that_does_not_show_its_settings_is_taken_to_evict(own, claims, name):
    redis = own(Redis(*evicting("volatile-lru"), opened=True))
    hiding = own(Facade(redis, hides=["maxmemory", "maxmemory_policy", "evicted_keys"]))
    broker = own(Broker(hiding))
    held = claims.take(broker, name)
    assert evict_all_it_may(redis)
    assert_busy(broker, name)
    assert held.release()
    assert_free(broker, name)


def test_a_register_that_is_evicted_after_its_slot_has_moved_is_a_loss(own, name):
    rig = own(ClusterRig(*evicting("allkeys-lru"), replicas=False, failure_ms=None))
    broker = own(Broker(rig, lease=3))
    broker.acquire(name, lease_ms=HOUR_MS)
    (source,) = rig.owners(name)
    target = next(server for server in rig.servers if server is not source)
    rig.move_slots([key_slot(name.encode())], source, target)
    rig.settle()
    (register,) = target.client.keys("lockbroker:1:register:*")
    eventually(
        lambda: rig.command(target, "MYID") in target.client.hget(register, "lockbroker:mark")
    )

    assert target.client.delete(name, register) == 2
    with pytest.raises(Exception, match=r"ABORTED|quiet period"):
        broker.acquire(name)


def test_a_lock_that_expires_while_it_is_rebuilt_is_rebuilt_once(own, name):
    server = own(Redis(*evicting("volatile-lru")))
    broker = own(Broker(server, lease=3))
    broker.acquire(name, wait_ms=-1)
    raw, session = own(server.connect(decode_responses=False)), own(broker.session())
    (register,) = raw.keys("lockbroker:1:register:*")
    entry = raw.hget(register, name)
    for round in range(10):
        # Evicted locks that expire a millisecond apart, so that some do so while the batch runs.
        now = time.time_ns() // 1_000_000
        ends = {f"{name}:{round}:{n}": now + n % 50 for n in range(128)}
        raw.hset(register, mapping={key: end.to_bytes(6) + entry[6:] for key, end in ends.items()})
        before = calls(server, "pexpireat")
        for command in ask_for(session, list(ends), wait_ms=-1):
            command.expect("granted")
            command.release()
        assert calls(server, "pexpireat") - before < 50 * len(ends)
