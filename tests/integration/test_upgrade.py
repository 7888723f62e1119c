"""Brokers of the last release and of this one, side by side, under that release's ACL."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults import checker, history
from tests.integration.claims import (
    EXCLUSIVE,
    LONG_LEASE_MS,
    SHARED,
    assert_busy,
    assert_free,
    labels,
    semaphore,
)
from tests.integration.redis_helpers import use_every_feature
from tests.integration.test_redis_access import REDIS, documented_rules
from tests.support import RIGS, Broker, Closing, eventually, refused, release

pytestmark = pytest.mark.skipif(
    not release.BROKER.exists(), reason="needs `python -m tests.support.release`, and git history"
)

LEASE = 8  # a Cluster node serves nothing for its first 2 s, and holds survive half a lease
LONG = {"lease_ms": LONG_LEASE_MS}


class Callers(Closing):
    """Threads that contend through one broker, and add what they held to `holds`.

    Closing raises what any of them met.
    """

    MODES = ((history.EXCLUSIVE, EXCLUSIVE), (history.SHARED, SHARED))

    def __init__(self, broker, names, holds):
        self._broker, self._holds = broker, holds
        self._stopping = threading.Event()
        self._cycles = dict.fromkeys(names, 0)
        self._pool = ThreadPoolExecutor(len(names))
        self._threads = [self._pool.submit(self._contend, name) for name in names]

    def _contend(self, name):
        for mode, fields in itertools.cycle(self.MODES):
            if self._stopping.wait(0.01):
                return
            asked = time.monotonic()
            with self._broker.hold(name, wait_ms=50_000, **fields) as call:
                grant = call.expect("granted", timeout=60)
                start = call.arrived
                call.expect_nothing(0.01)
                end = min(time.monotonic(), asked + (grant.waited_ms + grant.valid_ms) / 1000)
            hold = history.Hold(self._broker.id, name, grant.fence, asked, start, end, mode)
            self._holds.append(hold)
            self._cycles[name] += 1

    def await_progress(self):
        before = dict(self._cycles)

        def every_name_was_granted_again():
            for thread in self._threads:
                if thread.done():
                    thread.result()
            return all(self._cycles[name] > count + 5 for name, count in before.items())

        eventually(every_name_was_granted_again)

    def close(self):
        self._stopping.set()
        self._pool.shutdown()
        for thread in self._threads:
            thread.result()


class Fleet:
    """A Redis that only the last release has used so far, and brokers that are all under load."""

    CONTENDED = [f"lock:{{load}}:{index}" for index in range(2)]

    def __init__(self, own, topology, *options):
        self._own = own
        self._callers = {}
        self._holds = []
        rules, sentinel_rules = documented_rules(release.REDIS_MANUAL)
        users = {"lockbroker": " ".join(rules)}
        self.rig = own(RIGS[topology](*options, failure_ms=None, users=users))
        self._login = {REDIS + "username": "lockbroker", REDIS + "password": "secret"}
        self._login["lockbroker.allow-eviction"] = bool(options)
        for sentinel in self.rig.sentinels:
            sentinel.client.execute_command("ACL", "SETUSER", "lockbroker", *sentinel_rules)
            self._login[REDIS + "sentinel.username"] = "lockbroker"
            self._login[REDIS + "sentinel.password"] = "secret"
        if topology == "redlock":
            urls = [f"redis://lockbroker:secret@{server.address}" for server in self.rig.servers]
            self._login["lockbroker.redlock.nodes"] = urls
        for master in self.rig.masters():
            master.client.flushall()
        # With a short lease, a broker soon takes a new Redis for safe, and writes that down.
        masters = self.rig.masters()
        eventually(lambda: all(each.client.info()["uptime_in_seconds"] >= 2 for each in masters))
        with Broker(self.rig, self._login, program=release.BROKER, lease=1):
            eventually(lambda: all(each.client.keys("lockbroker:master*") for each in masters))

    def start(self, program):
        grace = {"lockbroker.shutdown-grace": "500ms"}  # its fixed leases would keep it running
        broker = self._own(Broker(self.rig, self._login, grace, program=program, lease=LEASE))
        self._callers[broker] = self._own(Callers(broker, self.CONTENDED, self._holds))
        self.await_progress()
        return broker

    def old(self):
        return self.start(release.BROKER)

    def new(self):
        return self.start("lockbroker")

    def stop(self, broker):
        self._callers.pop(broker).close()
        broker.terminate()
        assert broker.wait() == 0
        self.await_progress()

    def await_progress(self):
        for callers in self._callers.values():
            callers.await_progress()

    def assert_history_is_sound(self):
        self.await_progress()
        for callers in self._callers.values():
            callers.close()
        assert checker.check(self._holds) == []


class Stored:
    """One of each thing that outlasts a call, made through `broker`."""

    def __init__(self, broker, prefix):
        self._lock = f"lock:{prefix}"
        claims = [("one", EXCLUSIVE), ("shared", SHARED), ("shared", SHARED)]
        claims += [("again", {"reentry_key": "thread"})] * 2
        claims += [("retried", {"request_id": "request"})]
        claims += [("several", {"extra_names": [f"{self._lock}:extra"]})]
        if broker.status().topology != "redlock":
            claims += [("permits", semaphore(3, 2)), ("permits", semaphore(3, 1))]
        self._grants = [
            (kind, broker.acquire(f"{self._lock}:{kind}", label=kind, **LONG, **fields))
            for kind, fields in claims
        ]
        broker.release(broker.acquire(f"{self._lock}:kept").token, keep_ms=LONG_LEASE_MS)
        self._names = {f"{self._lock}:{kind}" for kind in [*dict(claims), "extra", "kept"]}
        self._holders = self._holders_by_name(broker)

    def _holders_by_name(self, broker):
        return {
            name: sorted(
                (party.fence, party.label, party.broker, party.mode, party.permits, party.kept)
                for party in broker.inspect(name).holders
            )
            for name in self._names
        }

    def assert_whole(self, broker):
        assert self._holders_by_name(broker) == self._holders
        for name in self._names:
            assert_busy(broker, name)
        grants = dict(self._grants)
        again = broker.acquire(f"{self._lock}:again", reentry_key="thread", **LONG)
        assert again.fence == grants["again"].fence
        assert broker.release(again.token).was_held
        retried = broker.acquire(f"{self._lock}:retried", request_id="request", **LONG)
        assert retried.fence == grants["retried"].fence

    def renew(self, broker):
        for _, grant in self._grants:
            assert broker.renew(grant.token, **LONG).valid_ms > LONG_LEASE_MS / 2

    def release(self, broker):
        for _, grant in self._grants:
            assert broker.release(grant.token).was_held
            with refused("NOT_FOUND"):
                broker.renew(grant.token)
        for kind, grant in self._grants:
            after = broker.acquire(f"{self._lock}:{kind}", wait_ms=30_000)
            assert after.fence > grant.fence
            broker.release(after.token)
        assert_busy(broker, f"{self._lock}:kept")


def fill(broker, key, **content):
    with broker.get_or_load(key) as loader:
        assert broker.fill(loader.expect("granted").token, ttl_ms=600_000, **content).stored


def cached(broker, key):
    with broker.get_or_load(key) as reader:
        return reader.expect("cached")


@pytest.mark.parametrize("topology", RIGS)
def test_a_rolling_upgrade_loses_nothing_and_never_pauses(own, claims, topology):
    fleet = Fleet(own, topology)
    old, last_old = fleet.old(), fleet.old()
    stored = Stored(old, "old")
    fill(old, "cache:value", value=bytes(range(256)))
    fill(old, "cache:absent", absent=True)
    held_by_old = claims.take(last_old, "lock:queued")
    queue = [claims.queue(last_old, "lock:queued", label="first")]

    new = fleet.new()
    held_by_new = claims.take(new, "lock:watched")
    queue += [claims.queue(broker, "lock:queued", label="later") for broker in (new, last_old)]
    stored.assert_whole(new)
    for pair in ((old, new), (new, old)):
        use_every_feature(claims, *pair, "lock:features", "cache:features")

    fleet.stop(old)
    stored_by_new = Stored(new, "new")
    stored_by_new.assert_whole(last_old)
    stored_by_new.renew(last_old)
    stored_by_new.release(last_old)
    assert_busy(last_old, "lock:watched")

    last_new = fleet.new()
    held_by_old.events.expect("renewed")
    held_by_old.events.expect_nothing()
    if topology == "redlock":  # it keeps order only within a broker
        queue.pop(1).close()
    else:
        assert labels(last_new.inspect("lock:queued").waiters) == ["first", "later", "later"]
    for holder, successor in itertools.pairwise([held_by_old, *queue]):
        assert new.release(holder.grant.token).was_held
        assert successor.granted().grant.fence > holder.grant.fence
    assert queue[-1].release()

    fleet.stop(last_old)
    stored.assert_whole(last_new)
    stored.renew(last_new)
    stored.release(last_new)
    assert cached(last_new, "cache:value").value == bytes(range(256))
    assert cached(last_new, "cache:absent").absent
    held_by_new.events.expect_nothing()
    assert held_by_new.release()
    fleet.assert_history_is_sound()
    for broker in (old, last_old, new, last_new):
        assert "resumes in" not in broker.log


@pytest.mark.slow
def test_an_upgrade_on_a_redis_that_may_evict_loses_nothing(own, claims):
    fleet = Fleet(own, "standalone", "maxmemory 1gb", "maxmemory-policy volatile-lru")
    old = fleet.old()
    stored, held = Stored(old, "old"), claims.take(old, "lock:watched")
    new = fleet.new()
    assert_busy(new, "lock:watched")
    held.events.expect_nothing()
    assert held.release()
    fleet.stop(old)
    stored.assert_whole(new)
    stored.release(new)
    fleet.assert_history_is_sound()


@pytest.mark.parametrize(
    ("topology", "sees_it_first"),
    [
        ("standalone", "old"),
        ("standalone", "new"),
        ("sentinel", "new"),
        ("cluster", "either"),
        ("redlock", "new"),
    ],
)
def test_a_restart_of_redis_in_a_mixed_fleet_breaks_no_promise(
    own, claims, topology, sees_it_first
):
    fleet = Fleet(own, topology)
    brokers = {"old": fleet.old(), "new": fleet.new()}
    old, new = brokers.values()
    stored = [Stored(broker, f"{{load}}:{age}") for age, broker in brokers.items()]
    handovers = []
    for holding, waiting in ((old, new), (new, old)):
        name = f"lock:{{load}}:{holding.id}"
        handovers.append((claims.take(holding, name), claims.queue(waiting, name)))

    late = {"old": new, "new": old}.get(sees_it_first)
    if late:
        late.freeze()
    for master in fleet.rig.owners("{load}"):
        master.restart()
    if late:
        brokers[sees_it_first].wait_for_log("resumes in")
        late.thaw()
    for broker in (old, new):
        broker.wait_for_log("resumes in")
    for broker in (old, new):
        broker.wait_ready()
    fleet.await_progress()

    for things, broker in zip(stored, (new, old), strict=True):
        things.assert_whole(broker)
        things.release(broker)
    for held, waiter in handovers:
        held.events.expect_nothing()
        waiter.events.expect_nothing()
        assert held.release()
        assert waiter.granted().grant.fence > held.grant.fence
    assert_free(new, "lock:after")
    fleet.assert_history_is_sound()


def test_waiters_that_an_old_broker_takes_for_dead_are_still_served(own, claims, redis, name):
    old, new = own(Broker(redis, program=release.BROKER)), own(Broker(redis))
    held = claims.take(old, name)
    waiters = [claims.queue(broker, name, **SHARED) for broker in (new, old, new, new)]
    # Only the first of the new broker's waiters shows the sign of life that an old one knows.
    eventually(lambda: len(old.inspect(name).waiters) == 2)
    assert held.release()
    for waiter in waiters:
        waiter.granted()
