"""Crowds of readers, watchers, waiters and holds cost nobody else a lock or a place."""

import time

import pytest

from tests.integration.claims import FOREVER, SHARED, labels
from tests.support import PATIENCE, Broker, eventually, pb
from tests.support.streams import ask_for

LONG = 10 * PATIENCE


def sizes(quick, *full):
    slow = [pytest.mark.slow, pytest.mark.timeout(900)]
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


@sizes((3, 2000), (200, 10_000))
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
        assert len(state.holders) > readers / 2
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


@sizes((100, 2000), (100, 600_000), (200_000, 0))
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
