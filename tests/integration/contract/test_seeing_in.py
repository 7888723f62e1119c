"""Inspect, Watch, List and ForceRelease."""

from tests.integration.claims import (
    LONG_LEASE_MS,
    SHARED,
    Unary,
    assert_busy,
    assert_frees,
    each_stream,
    labels,
    semaphore,
)
from tests.integration.contract.fleet import LEASE_MS, with_queue
from tests.support import Broker, eventually, pb, refused


def await_holders(watch, *labels_and_fences):
    def shown():
        return tuple((holder.label, holder.fence) for holder in watch.next().holders)

    eventually(lambda: shown() == labels_and_fences, interval=0)


def listed(broker, prefix, **fields):
    return sorted(state.name for state in broker.list(prefix, **fields))


def test_a_free_lock_shows_nobody(broker, name):
    assert broker.inspect(name) == pb.LockState(name=name)


def test_inspect_shows_a_holder_but_not_its_secrets(claims, rig, broker, other, name):
    label = "job \x1b[31m\r\n%s ü:|,"
    held = claims.take(
        broker, name, Unary, label=label, reentry_key="hidden-key", request_id="hidden-id"
    )
    state = eventually(lambda: (state := other.inspect(name)).holders[0].age_ms >= 50 and state)
    (holder,) = state.holders
    assert (holder.label, holder.broker, holder.fence) == (label, broker.id, held.grant.fence)
    assert (holder.mode, holder.kept, state.holder_count, state.foreign) == (
        pb.LOCK_MODE_EXCLUSIVE,
        False,
        1,
        "",
    )
    assert LONG_LEASE_MS / 2 < holder.expires_in_ms <= LONG_LEASE_MS
    assert "hidden" not in str(state)
    assert held.grant.token not in str(state) + broker.log


@with_queue
def test_inspect_shows_waiters_as_they_will_be_served(claims, brokers, name):
    claims.take(brokers[0], name)
    claims.queue(brokers[2], name, label="reader", **SHARED)
    claims.queue(brokers[1], name, label="permits", **semaphore(5, 2))
    state = brokers[0].inspect(name)
    assert [(waiter.label, waiter.broker, waiter.mode) for waiter in state.waiters] == [
        ("reader", brokers[2].id, pb.LOCK_MODE_SHARED),
        ("permits", brokers[1].id, pb.LOCK_MODE_SEMAPHORE),
    ]
    assert (state.waiter_count, state.waiters[1].permits) == (2, 2)


def test_followers_see_each_leader(own, claims, brokers, name):
    watch = own(brokers[2].watch(name))
    assert watch.next() == pb.LockState(name=name)
    first = claims.take(brokers[0], name, label="10.0.0.1")
    await_holders(watch, ("10.0.0.1", first.grant.fence))
    second = claims.queue(brokers[1], name, label="10.0.0.2")
    first.close()
    await_holders(watch, ("10.0.0.2", second.granted().grant.fence))
    second.close()
    await_holders(watch)


def test_a_watch_sees_a_holder_expire(own, broker, other, name):
    broker.acquire(name, label="brief", lease_ms=1000)
    watch = own(other.watch(name))
    assert labels(watch.next().holders) == ["brief"]
    await_holders(watch)


def test_a_watch_repeats_itself_when_nothing_changes(own, claims, broker, other, name):
    claims.take(broker, name, label="steady")
    watch = own(other.watch(name))
    assert watch.next().holders[0].fence == watch.next(timeout=2 * LEASE_MS / 1000).holders[0].fence


def test_list_finds_locks_by_prefix_and_nothing_else(claims, rig, broker, other, name):
    locks = sorted(f"{name}:in:{n}" for n in range(20))
    for lock in [*locks, f"{name}:out"]:
        claims.take(broker, lock, Unary, label=lock)
    for owner in rig.owners(f"{name}:in:data"):
        owner.client.hset(f"{name}:in:data", "field", "value")
    states = other.list(f"{name}:in:")
    assert sorted(state.name for state in states) == locks
    assert all(labels(state.holders) == [state.name] for state in states)
    everything = listed(other, "")
    assert set(locks) < set(everything)
    assert not any(lock.startswith("lockbroker:") for lock in everything)


def test_list_takes_glob_characters_literally(claims, broker, name):
    tails = ["*", "?", "[a-z]", "\\", "\\*x", "a", "[", "^"]
    for tail in tails:
        claims.take(broker, f"{name}:{tail}", Unary)
    for tail in tails:
        assert listed(broker, f"{name}:{tail}") == sorted(
            f"{name}:{t}" for t in tails if t.startswith(tail)
        )


def test_list_picks_out_old_holds(claims, broker, name):
    claims.take(broker, name)
    assert listed(broker, name, min_age_ms=LONG_LEASE_MS) == []
    eventually(lambda: listed(broker, name, min_age_ms=100) == [name])


def test_a_key_prefix_sets_locks_apart_but_not_cached_values(own, claims, rig, broker, name):
    prefix = f"{name}[*]:"
    tenant = own(Broker(rig, {"lockbroker.key-prefix": prefix}, lease=LEASE_MS / 1000))
    claims.take(broker, name, label="plain")
    held = claims.take(tenant, name, label="prefixed")
    eventually(lambda: prefix + name in rig.keys(name))
    assert_busy(broker, prefix + name)
    assert [(state.name, labels(state.holders)) for state in tenant.list()] == [
        (name, ["prefixed"])
    ]
    assert labels(tenant.force_release(name).holders) == ["prefixed"]
    held.events.expect("lost")
    assert labels(broker.inspect(name).holders) == ["plain"]
    key = f"{name}:value"
    tenant.fill(own(tenant.get_or_load(key)).expect("granted").token, value=b"v")
    assert rig.cache_owner(key).client.get(key) == "v"


@each_stream
def test_a_forced_release_tells_the_holder_and_serves_the_waiters(claims, brokers, name, call):
    held = claims.take(brokers[0], name, call, label="stuck")
    first, second = claims.queue(brokers[1], name), claims.queue(brokers[1], name)
    assert labels(brokers[2].force_release(name, reason="ticket 7").holders) == ["stuck"]
    assert held.events.expect("lost").reason == pb.Lost.REASON_FORCED
    assert first.granted().grant.fence > held.grant.fence
    assert not held.release()
    second.events.expect_nothing()
    brokers[2].wait_for_log(name, "ticket 7")


def test_a_forced_release_by_fence_spares_everyone_else(claims, broker, other, name):
    stuck, healthy = (
        claims.take(broker, name, Unary, label=label, **SHARED) for label in ("stuck", "healthy")
    )
    assert labels(other.force_release(name, fence=stuck.grant.fence).holders) == ["stuck"]
    assert labels(other.force_release(name, fence=stuck.grant.fence).holders) == []
    with refused("NOT_FOUND"):
        broker.renew(stuck.grant.token)
    assert healthy.release()


def test_a_forced_release_evicts_every_holder_kept_ones_too(claims, broker, other, name):
    claims.take(broker, name, label="kept", **SHARED).release(keep_ms=LONG_LEASE_MS)
    claims.take(broker, name, Unary, label="reader", **SHARED)
    assert sorted(labels(other.force_release(name).holders)) == ["kept", "reader"]
    assert_frees(other, name)
    assert labels(other.force_release(name).holders) == []
