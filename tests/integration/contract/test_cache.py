"""Cache loading: one load for each missing key, across brokers."""

import time

import pytest

from tests.integration.claims import FOREVER, LONG_LEASE_MS, Unary
from tests.integration.contract.fleet import LEASE_MS
from tests.integration.loads import assert_waiting, next_loader
from tests.support import eventually, pb, refused

BINARY = bytes(range(256)) + b"\r\n$-1\r\n"


@pytest.fixture
def ask(own):
    """Calls GetOrLoad, waiting without limit."""
    return lambda broker, key, wait_ms=FOREVER: own(broker.get_or_load(key, wait_ms=wait_ms))


@pytest.fixture
def direct(own, rig):
    """A client of the Redis that keeps a key, as code that reads it directly has."""
    return lambda key: own(rig.cache_owner(key).connect(decode_responses=False))


@pytest.mark.parametrize(
    "pattern", ["%s", "{user:1}%s", "%s{}b", "%s{b", "%s}b", "%s *\0库"], ids=repr
)
def test_one_caller_loads_and_the_others_get_its_value(ask, direct, brokers, name, pattern):
    key = pattern % name
    loader = ask(brokers[0], key)
    token = loader.expect("granted").token
    waiters = [ask(broker, key) for broker in brokers]
    assert_waiting(waiters)
    assert brokers[0].fill(token, value=BINARY).stored
    assert loader.expect("filled").stored
    for caller in [*waiters, ask(brokers[1], key)]:
        assert caller.expect("cached") == pb.Cached(value=BINARY)
        with refused("OK"):
            caller.next()
    assert direct(key).get(key) == BINARY


def test_a_session_loads_fills_and_invalidates(own, direct, broker, name):
    session = own(broker.session())
    loader = session.get_or_load(name)
    loader.expect("granted")
    waiter = session.get_or_load(name, wait_ms=FOREVER)
    assert loader.fill(value=b"v").expect("filled").stored
    assert waiter.expect("cached").value == b"v"
    assert not session.command().fill(value=b"nobody's turn").expect("filled").stored
    session.invalidate(name).expect("invalidated")
    assert not direct(name).exists(name)
    session.get_or_load(name).expect("granted")


def test_any_broker_takes_the_fill(ask, broker, other, name):
    loader = ask(broker, name)
    token = loader.expect("granted").token
    waiter = ask(broker, name)
    assert_waiting([waiter])
    assert other.fill(token, value=b"v").stored
    assert waiter.expect("cached").value == b"v"
    assert loader.outcome()[0] in ("filled", "lost")


def test_a_value_written_by_other_code_is_a_hit(ask, direct, broker, name):
    direct(name).set(name, BINARY)
    assert ask(broker, name).expect("cached").value == BINARY
    assert direct(name).ttl(name) == -1


def test_an_empty_value_is_a_value(ask, direct, broker, other, name):
    assert broker.fill(ask(broker, name).expect("granted").token).stored
    assert ask(other, name).expect("cached") == pb.Cached(value=b"", absent=False)
    assert direct(name).get(name) == b""


def test_absence_is_remembered_but_not_at_the_key(ask, direct, broker, other, name):
    token = ask(broker, name).expect("granted").token
    waiter = ask(other, name)
    assert_waiting([waiter])
    assert broker.fill(token, absent=True).stored
    assert waiter.expect("cached").absent
    assert ask(broker, name).expect("cached").absent
    assert not direct(name).exists(name)
    direct(name).set(name, "created since")
    assert ask(broker, name).expect("cached") == pb.Cached(value=b"created since")
    other.invalidate(name)
    ask(broker, name).expect("granted")


def test_nothing_stays_once_a_value_or_an_absence_has_expired(ask, rig, broker, name):
    for key, fill in ((f"{name}:value", {"value": b"v"}), (f"{name}:absent", {"absent": True})):
        assert broker.fill(ask(broker, key).expect("granted").token, ttl_ms=200, **fill).stored
    eventually(lambda: not rig.keys(name))
    ask(broker, f"{name}:absent").expect("granted")


@pytest.mark.parametrize(("ttl_ms", "expected_ms"), [(0, 300_000), (10_000_000, 10_000_000)])
def test_expiry_is_shortened_by_a_random_share(own, direct, broker, name, ttl_ms, expected_ms):
    session = own(broker.session())
    keys = [f"{{{name}}}:{n}" for n in range(40)]
    started = time.monotonic()
    for loader in [session.get_or_load(key) for key in keys]:
        loader.expect("granted")
        assert loader.fill(value=b"v", ttl_ms=ttl_ms).expect("filled").stored
    ttls = list(map(direct(keys[0]).pttl, keys))
    elapsed_ms = 1000 * (time.monotonic() - started)
    assert 0.9 * expected_ms - elapsed_ms - 1 <= min(ttls) <= max(ttls) <= expected_ms
    assert max(ttls) - min(ttls) > 0.04 * expected_ms


def test_a_thousand_misses_cause_one_load(own, brokers, name):
    sessions = [own(broker.session()) for broker in brokers]
    callers = [sessions[n % 3].get_or_load(name, wait_ms=FOREVER) for n in range(1000)]
    loader, _ = next_loader(callers)
    assert_waiting(callers)
    assert loader.fill(value=b"v" * 1000).expect("filled").stored
    assert all(caller.expect("cached").value == b"v" * 1000 for caller in callers)


def test_a_load_may_take_longer_than_the_lease(ask, broker, other, name):
    loader = ask(broker, name)
    token = loader.expect("granted").token
    patient = ask(other, name)
    for through, wait_ms in ((broker, 0), (other, 0), (broker, 50), (other, LEASE_MS + 300)):
        with refused("ABORTED"):
            ask(through, name, wait_ms).next()
    assert loader.expect("renewed").valid_ms > 0
    assert broker.fill(token, value=b"v").stored
    assert patient.expect("cached").value == b"v"


def test_a_loader_that_gives_up_passes_the_turn_to_exactly_one_waiter(own, ask, brokers, name):
    loader = own(brokers[0].session()).get_or_load(name)
    stale = loader.expect("granted").token
    waiters = [ask(broker, name) for broker in brokers * 2]
    assert_waiting(waiters)
    loader.release().expect("released")
    second, _ = next_loader(waiters)
    assert not brokers[0].fill(stale, value=b"stale").stored
    second.close()
    _, grant = next_loader(waiters)
    assert brokers[0].fill(grant.token, value=b"v").stored
    assert [waiter.expect("cached").value for waiter in waiters] == [b"v"] * 4


def test_a_load_that_was_invalidated_stores_nothing(ask, direct, broker, other, name):
    stale = ask(broker, name).expect("granted").token
    waiters = [ask(broker, name), ask(other, name)]
    assert_waiting(waiters)
    other.invalidate(name)
    assert not broker.fill(stale, value=b"old").stored
    assert not direct(name).exists(name)
    _, grant = next_loader(waiters)
    assert broker.fill(grant.token, value=b"new").stored
    assert waiters[0].expect("cached").value == b"new"


def test_a_read_after_an_invalidation_never_gets_the_old_value(own, direct, broker, name):
    session = own(broker.session())
    client = direct(name)
    for _ in range(30):
        client.set(name, "old")
        early = session.get_or_load(name, wait_ms=FOREVER)
        session.invalidate(name).expect("invalidated")
        late = session.get_or_load(name, wait_ms=FOREVER)
        if early.outcome()[0] == "granted":
            early.release().expect("released")
        late.expect("granted")
        late.release().expect("released")


def test_a_key_of_another_type_is_refused_and_left_alone(ask, direct, broker, name):
    direct(name).rpush(name, "item")
    with refused("FAILED_PRECONDITION", "not a string"):
        ask(broker, name).next()
    with refused("FAILED_PRECONDITION", "not a string"):
        broker.invalidate(name)
    assert direct(name).lrange(name, 0, -1) == [b"item"]


def test_no_cache_call_changes_a_lock(claims, ask, rig, broker, name):
    turn = ask(broker, name).expect("granted").token
    held = claims.take(broker, name, Unary)
    eventually(lambda: rig.cache_owner(name).client.exists(name))
    with refused("FAILED_PRECONDITION"):
        broker.fill(turn, value=b"v")
    with refused("INVALID_ARGUMENT", "token"):
        broker.fill(held.grant.token, value=b"v")
    with refused("FAILED_PRECONDITION"):
        ask(broker, name).next()
    with refused("FAILED_PRECONDITION"):
        broker.invalidate(name)
    assert rig.cache_owner(name).client.pttl(name) > LONG_LEASE_MS / 2
    assert held.release()
