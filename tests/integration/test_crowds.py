"""Crowds of readers, watchers, waiters and holds cost nobody else a lock or a place."""

import itertools
import threading
import time

import pytest

from tests.integration.claims import FOREVER, SHARED, labels
from tests.support import PATIENCE, Broker, Client, eventually, pb, refused
from tests.support.memory import RawSession
from tests.support.streams import ask_for

LONG = 10 * PATIENCE
MOST_LISTED = 10_000
MOST_HOLDS = 200_000


def sizes(quick, *full):
    slow = [pytest.mark.heavy, pytest.mark.timeout(900)]
    return pytest.mark.parametrize(
        "size", [quick, *(pytest.param(size, marks=slow) for size in full)], ids=str
    )


def take_all(session, names, **fields):
    holds = ask_for(session, names, **fields)
    for held in holds:
        held.expect("granted", LONG)
    return holds


def calls_of(redis, command):
    return redis.client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


def waiting(broker):
    return broker.status().waiters


@sizes((3, 2000), (200, 10_000), (200, 100_000))
def test_brokers_that_watch_a_crowded_lock_share_its_pages(own, claims, redis, name, size):
    brokers, readers = size
    home = own(Broker(redis, lease=10))
    fleet = [own(Broker(redis, lease=10)) for _ in range(brokers)]
    bystander = claims.take(home, f"{name}:other")
    holds = take_all(own(home.session()), [name] * readers, **SHARED)
    watches = [own(broker.watch(name)) for broker in fleet]
    for watch in watches:
        state = watch.next(LONG)
        assert state.holder_count == readers
        assert len(state.holders) > min(readers, MOST_LISTED) / 2
    holds.pop().release().expect("released")
    for watch in watches:
        while watch.next(LONG).holder_count == readers:
            pass
    bystander.events.expect_nothing()
    for held in holds:
        held.expect_nothing()


def test_inspections_at_once_share_one_listing(own, redis, name):
    broker = own(Broker(redis, lease=60))
    take_all(own(broker.session()), [name] * 1000, **SHARED)
    before = calls_of(redis, "hget")
    redis.freeze()
    calls = [broker.stub.Inspect.future(pb.InspectRequest(name=name)) for _ in range(100)]
    broker.status()  # it follows them on their connection
    redis.thaw()
    for call in calls:
        fences = [holder.fence for holder in call.result().holders]
        assert fences == sorted(fences)
        assert len(fences) == 1000
    assert calls_of(redis, "hget") - before < 10 * 1000


def test_an_observer_of_an_election_pays_only_for_the_holder(own, claims, redis, name):
    broker = own(Broker(redis, lease=60))
    claims.take(broker, name, label="leader")
    ask_for(own(broker.session()), [name] * 2000, wait_ms=FOREVER)
    eventually(lambda: waiting(broker) == 2000)
    request = pb.InspectRequest(name=name, holders_only=True)
    before = calls_of(redis, "hget")
    watch = broker.stub.Watch(request)
    for state in (broker.stub.Inspect(request), next(watch)):
        assert (labels(state.holders), len(state.waiters)) == (["leader"], 0)
        assert state.waiter_count == 2000
    assert calls_of(redis, "hget") - before < 100
    assert len(own(broker.watch(name)).next().waiters) == 100
    assert len(broker.inspect(name).waiters) == 2000
    watch.cancel()


@sizes(2000, 50_000)
def test_idle_waiters_cost_one_recheck_for_each_lock_and_keep_their_places(own, redis, name, size):
    broker = own(Broker(redis, lease=60))
    names = [f"{name}:{n}" for n in range(100)]
    holds = take_all(own(broker.session()), names)
    waits = ask_for(own(broker.session()), names * (size // 100), wait_ms=FOREVER)
    eventually(lambda: waiting(broker) == size, LONG)
    before, started = redis.client.info("stats")["total_commands_processed"], time.monotonic()
    time.sleep(4)
    calls = redis.client.info("stats")["total_commands_processed"] - before
    assert calls / (time.monotonic() - started) < 15 * len(names)
    assert broker.inspect(names[0]).waiter_count == size // 100
    held = holds[0]
    for following in waits[:: len(names)]:
        held.release()
        following.expect("granted")
        held = following


@sizes(4000, 200_000)
def test_a_flood_of_waiters_leaves_the_others_their_places(own, claims, redis, other, name, size):
    broker = own(Broker(redis, lease=10))
    held = claims.take(broker, name)
    quiet = [claims.queue(through, name) for through in (broker, other, broker, broker, other)]
    order = labels(other.inspect(name).waiters)
    names = [f"{name}:{n}" for n in range(20)]
    take_all(own(broker.session()), names)
    ask_for(own(broker.session()), names * (size // 20), wait_ms=FOREVER)
    eventually(lambda: waiting(broker) == size + 3, LONG)
    assert labels(other.inspect(name).waiters) == order
    for waiter in quiet:
        assert held.release()
        held = waiter.granted()


def test_a_waiter_joins_the_hold_that_its_reentry_key_gets_elsewhere(claims, broker, other, name):
    held = claims.take(broker, name)
    first = claims.queue(broker, name, reentry_key="job")
    claims.queue(other, name)
    second = claims.queue(other, name, reentry_key="job")
    held.release()
    assert first.granted().grant.fence == second.granted().grant.fence


@sizes((100, 2000), (100, 600_000), (MOST_HOLDS, 0))
def test_live_holds_outlast_a_restart_of_redis_beside_many_keeps(own, redis, name, size):
    live, keeps = size
    broker = own(Broker(redis, lease=10))
    for first in range(0, keeps, 10_000):
        with broker.session() as session:
            names = [f"{name}:kept:{n}" for n in range(first, min(first + 10_000, keeps))]
            marks = take_all(session, names)
            with session.batch():
                for mark in marks:
                    mark.release(keep_ms=3_600_000)
            for mark in marks:
                mark.expect("released", LONG)
    names = [f"{name}:{n}" for n in range(live)]
    holds = take_all(own(broker.session()), names)
    redis.kill()
    time.sleep(1)
    redis.restart()
    eventually(lambda: redis.client.exists(*names[-100:]) == 100)
    eventually(lambda: redis.client.exists(*names) == live, interval=1)
    for held in holds:
        held.expect_nothing()


def test_each_name_of_a_hold_counts_towards_the_limit(own, redis, name):
    broker = own(Broker(redis, {"lockbroker.limits.holds": 3}, lease=None))
    held = broker.acquire(name, extra_names=[f"{name}:2", f"{name}:3"])
    with refused("RESOURCE_EXHAUSTED", "limits.holds"):
        broker.acquire(f"{name}:4")
    assert broker.release(held.token, keep_ms=60_000).was_held

    # Neither what is kept closed counts, nor what is awaited.
    own(broker.hold(name, extra_names=[f"{name}:{n}" for n in "abc"], wait_ms=FOREVER))
    eventually(lambda: waiting(broker) == 1)
    assert broker.acquire(f"{name}:4").fence > 0


@pytest.mark.heavy
@pytest.mark.timeout(900)
@pytest.mark.parametrize("shared", [False, True], ids=["names", "readers"])
def test_by_default_no_more_holds_are_granted_than_can_be_restored(own, redis, name, shared):
    broker = own(Broker(redis, lease=None))
    session, granted = own(RawSession(broker)), 0
    for first in itertools.count(1, 5000):
        counts = session.run(
            [
                {"id": id, "acquire": {"name": name, **SHARED} if shared else {"name": str(id)}}
                for id in range(first, first + 5000)
            ]
        )
        granted += counts["granted"]
        if counts["granted"] < 5000:
            break
    assert granted == MOST_HOLDS
    with refused("RESOURCE_EXHAUSTED", "limits.holds"):
        broker.acquire("one more")

    redis.kill()
    time.sleep(1)
    redis.restart()
    eventually(lambda: not broker.status().granting)
    broker.wait_ready()
    assert broker.status().holds == MOST_HOLDS
    assert (broker.inspect(name).holder_count if shared else redis.client.dbsize()) >= MOST_HOLDS


@pytest.mark.heavy
@pytest.mark.timeout(900)
def test_on_a_starved_redis_a_flood_costs_a_quiet_client_nothing(own, claims, redis, name):
    broker = own(Broker(redis, lease=None))
    quiet = claims.take(own(Client(broker.address)), f"{name}:quiet")
    take_all(own(broker.session()), [name] * 60_000, **SHARED)
    stop = threading.Event()

    def starve():
        while not stop.wait(0.01):
            redis.freeze()
            time.sleep(0.04)
            redis.thaw()

    starver = threading.Thread(target=starve)
    starver.start()
    try:
        for _ in range(30):
            requests = [pb.InspectRequest(name=name, holders_only=n % 2 == 0) for n in range(200)]
            calls = [broker.stub.Inspect.future(request) for request in requests]
            time.sleep(1)
            for call in calls:
                call.cancel()
    finally:
        stop.set()
        starver.join()
    print(f"{broker.status().holds} holds are left")
    quiet.events.expect_nothing()
    assert quiet.release()
