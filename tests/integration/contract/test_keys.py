"""What the broker does to Redis's keyspace, and what it leaves alone."""

import pytest

from tests.integration.claims import (
    FOREVER,
    LONG_LEASE_MS,
    MODES,
    SHARED,
    Hold,
    InSession,
    Unary,
    assert_busy,
    assert_frees,
    labels,
)
from tests.support import eventually, refused

ODD_NAMES = [
    "{tag}%s",
    "%s{}b",
    "%s{b",
    "%s}b",
    "{}{%s}",
    " %s two words ",
    "%s*?[a]\\",
    "%s\r\n$-1\r\n",
    "%s\0nul",
]
ODD_NAMES += ["%s:库存🔒", "%s'\"]] redis.call('flushall') --", "%s,|;=#%%s", "%s" + "x" * 1000]

USER_DATA = {
    "string": ["SET", "value"],
    "list": ["RPUSH", "a", "b"],
    "set": ["SADD", "a"],
    "zset": ["ZADD", 1, "a"],
    "stream": ["XADD", "1-1", "field", "value"],
    "hash": ["HSET", "field", "value"],
    "hash-with-mode": ["HSET", "mode", "write", "uuid:1:write", 1],
}


def modes_of(topology):
    return [mode for kind, mode in MODES.items() if (topology, kind) != ("redlock", "semaphore")]


def test_any_text_is_a_name(claims, rig, broker, other, name):
    for lock in (pattern % name for pattern in ODD_NAMES):
        held = claims.take(broker, lock, label=lock, reentry_key=lock, request_id=lock)
        eventually(
            lambda lock=lock: all(owner.client.type(lock) == "hash" for owner in rig.owners(lock))
        )
        assert labels(other.inspect(lock).holders) == [lock]
        assert [state.name for state in other.list(lock)] == [lock]
        waiter = claims.queue(other, lock)
        assert other.release(held.grant.token).was_held
        assert waiter.granted().release()
    eventually(lambda: not rig.keys(name))


@pytest.mark.parametrize("kind", USER_DATA)
def test_a_users_data_is_busy_and_no_call_changes_it(claims, topology, rig, broker, name, kind):
    stale = broker.acquire(name)
    broker.release(stale.token)
    eventually(lambda: not rig.keys(name))
    owners = rig.owners(name)
    for owner in owners:
        owner.client.execute_command(USER_DATA[kind][0], name, *USER_DATA[kind][1:])
    before = [(owner.client.dump(name), -1) for owner in owners]

    for mode in modes_of(topology):
        for call in (Unary, Hold, InSession):
            with refused("ABORTED"):
                claims.take(broker, name, call, **mode)
    assert_busy(broker, name, wait_ms=50)
    assert_busy(broker, f"{name}:also", extra_names=[name])
    with refused("NOT_FOUND"):
        broker.renew(stale.token)
    assert not broker.release(stale.token).was_held
    assert not broker.release(stale.token, keep_ms=1000).was_held
    assert labels(broker.force_release(name).holders) == []
    state = broker.inspect(name)
    assert kind.split("-")[0] in state.foreign
    assert state.holder_count == 0

    assert [(owner.client.dump(name), owner.client.pttl(name)) for owner in owners] == before


@pytest.mark.parametrize("ending", ["deleted", "expired"])
def test_a_waiter_gets_a_foreign_lock_once_it_is_gone(claims, rig, broker, name, ending):
    for owner in rig.owners(name):
        owner.client.set(name, "theirs")
    waiter = claims.ask(broker, name, wait_ms=FOREVER)
    waiter.events.expect_nothing(0.1)
    for owner in rig.owners(name):
        owner.client.pexpire(name, 100 if ending == "expired" else 0)
    waiter.granted()


def test_a_held_lock_is_one_hash_with_a_mode_and_an_expiry(claims, rig, broker, other, name):
    claims.take(broker, name, **SHARED)
    claims.queue(other, name)
    assert rig.keys(name) == {name}
    for owner in rig.owners(name):
        assert eventually(lambda owner=owner: owner.client.hget(name, "mode")) == "lockbroker:1"
        assert owner.client.pttl(name) > 0
        assert not owner.client.set(name, "intruder", nx=True)


def test_no_key_is_left_for_a_name(own, claims, topology, rig, broker, other, name):
    before = rig.keys()
    for number, mode in enumerate(modes_of(topology)):
        lock = f"{name}:{number}"
        held = claims.take(broker, lock, Unary, request_id="r", label="x" * 200, **mode)
        claims.queue(other, lock, lease_ms=LONG_LEASE_MS).close()
        served = claims.queue(broker, lock, reentry_key="k", lease_ms=LONG_LEASE_MS)
        assert_busy(other, lock, wait_ms=20)
        held.release()
        served.granted().close()
        assert_frees(other, lock)
    claims.take(broker, f"{name}:forced", Unary)
    other.force_release(f"{name}:forced")
    watch = own(other.watch(f"{name}:watched"))
    watch.next()
    watch.close()
    own(broker.get_or_load(f"{name}:load")).close()

    def only_shared_keys_are_new():
        shared = ("lockbroker:1:fence", "lockbroker:1:{board}:")
        return all(key.startswith(shared) for key in rig.keys() - before)

    eventually(only_shared_keys_are_new)


def test_a_lock_in_a_newer_layout_is_refused_and_left_alone(rig, broker, name):
    for owner in rig.owners(name):
        owner.client.hset(name, "mode", "lockbroker:2")
    with refused("FAILED_PRECONDITION", "newer"):
        broker.acquire(name, wait_ms=FOREVER)
    with refused("FAILED_PRECONDITION", "newer"):
        broker.force_release(name)
    for owner in rig.owners(name):
        assert owner.client.hgetall(name) == {"mode": "lockbroker:2"}
        owner.client.delete(name)


def test_a_long_lease_that_was_released_does_not_keep_the_key(claims, rig, broker, name):
    lasting = claims.take(broker, name, Unary, **SHARED)
    broker.acquire(name, lease_ms=500, **SHARED)
    lasting.release()
    eventually(lambda: not rig.keys(name), timeout=15)
