"""Cache loading: one load for each missing key, across brokers."""

import time

import pytest

from tests.integration.claims import FOREVER, LONG_LEASE_MS, Unary
from tests.integration.contract.fleet import LEASE_MS
from tests.integration.loads import assert_waiting, await_waiters, next_loader
from tests.support import eventually, pb, refused

BINARY = bytes(range(256)) + b"\r\n$-1\r\n"
LARGE = BINARY * 1000
STALE_MS = 600_000


@pytest.fixture
def ask(own):
    """Calls GetOrLoad, waiting without limit."""
    return lambda broker, key, wait_ms=FOREVER, **fields: own(
        broker.get_or_load(key, wait_ms=wait_ms, **fields)
    )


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


@pytest.mark.parametrize("loaded", [{"value": b"old"}, {"absent": True}], ids=["value", "absent"])
def test_a_load_leaves_what_other_code_wrote_meanwhile(ask, direct, rig, broker, name, loaded):
    token = ask(broker, name).expect("granted").token
    direct(name).set(name, "new")
    assert not broker.fill(token, **loaded).stored
    assert broker.get(name).value == b"new"
    assert rig.keys(name) == {name}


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
    assert not broker.fill(turn, value=b"v").stored
    with refused("FAILED_PRECONDITION"):
        broker.put(name, b"v")
    assert broker.clear(name) == 0
    with refused("INVALID_ARGUMENT", "token"):
        broker.fill(held.grant.token, value=b"v")
    with refused("FAILED_PRECONDITION"):
        ask(broker, name).next()
    with refused("FAILED_PRECONDITION"):
        broker.invalidate(name)
    assert rig.cache_owner(name).client.pttl(name) > LONG_LEASE_MS / 2
    assert held.release()


class TestPlainCalls:
    def test_get_reads_what_is_there_and_waits_for_no_loader(self, ask, broker, other, name):
        token = ask(broker, name).expect("granted").token
        assert other.get(name) is None
        broker.fill(token, absent=True)
        assert other.get(name) == pb.Cached(absent=True)
        for value in (b"", BINARY, LARGE):
            assert broker.put(name, value)
            assert other.get(name) == pb.Cached(value=value)

    def test_put_takes_a_ttl_and_can_leave_what_is_there(self, direct, broker, name):
        client = direct(name)
        assert broker.put(name, b"first", ttl_ms=50_000, if_absent=True)
        assert not broker.put(name, b"second", if_absent=True)
        assert client.get(name) == b"first"
        assert 0 < client.pttl(name) <= 50_000
        assert broker.put(name, b"third", ttl_ms=-1)
        assert client.pttl(name) == -1

    def test_a_put_serves_the_waiters_and_outlasts_the_load(self, ask, broker, other, name):
        token = ask(broker, name).expect("granted").token
        waiter = ask(other, name)
        assert_waiting([waiter])
        assert broker.put(name, b"new")
        assert waiter.expect("cached").value == b"new"
        assert not broker.fill(token, value=b"old").stored
        assert other.get(name).value == b"new"

    def test_a_session_puts_gets_and_clears(self, own, broker, name):
        session = own(broker.session())
        assert session.command().send(put={"key": name, "value": b"v"}).expect("filled").stored
        assert session.command().send(get={"key": name}).expect("got").cached.value == b"v"
        assert session.command().send(clear={"prefix": name}).expect("cleared").count == 1

    def test_clear_drops_all_under_its_prefix_and_nothing_else(
        self, own, ask, direct, rig, broker, other, name
    ):
        prefix = f"{name}:[a]*?\\"
        session = own(broker.session())
        with session.batch():
            puts = [session.command().send(put={"key": f"{prefix}{n}"}) for n in range(1200)]
        assert all(put.expect("filled").stored for put in puts)
        spared = {f"{name}:a1\\", f"before:{prefix}", f"{prefix}list"}
        direct(f"{prefix}list").rpush(f"{prefix}list", "item")
        for key in spared - {f"{prefix}list"}:
            broker.put(key, b"v")
        broker.fill(ask(broker, f"{prefix}absent").expect("granted").token, absent=True)
        token = ask(broker, f"{prefix}loading").expect("granted").token

        assert other.clear(prefix) == 1200
        assert not broker.fill(token, value=b"old").stored
        assert rig.keys(name) == spared

    def test_clear_spares_the_brokers_own_keys(self, ask, broker, name):
        token = ask(broker, name).expect("granted").token
        assert broker.clear("lockbroker") == broker.clear("lockbroker:1:") == 0
        assert broker.fill(token, value=b"v").stored


def test_one_waiter_takes_over_from_a_failed_loader_and_no_second(ask, brokers, name):
    token = ask(brokers[0], name).expect("granted").token
    waiters = [ask(broker, name) for broker in brokers[:2] * 2]
    await_waiters(brokers[:2], name, 4)
    assert brokers[0].fill(token, failure="first cause") == pb.Filled()
    _, grant = next_loader(waiters)
    waiters.append(ask(brokers[2], name))
    await_waiters(brokers, name, 4)
    brokers[0].fill(grant.token, failure="second cause " + "ü" * 100_000)
    for waiter in waiters:
        with refused("UNKNOWN", "second cause ü"):
            waiter.next()
    ask(brokers[1], name).expect("granted")


@pytest.mark.parametrize("when", ["before", "during"])
def test_all_waiters_get_the_value_though_redis_is_full(ask, rig, brokers, name, when):
    redis = rig.cache_owner(name)
    old = f"{{{name}}}:old"
    brokers[0].put(old, b"old")
    try:
        if when == "before":
            redis.client.config_set("maxmemory", 1)
        token = ask(brokers[0], name).expect("granted").token
        waiters = [ask(broker, name) for broker in brokers]
        await_waiters(brokers, name, 3)
        redis.client.config_set("maxmemory", 1)
        assert not brokers[0].fill(token, value=LARGE).stored
        assert all(waiter.expect("cached").value == LARGE for waiter in waiters)
        assert not brokers[0].put(old, b"new")
        assert not rig.keys(name)
    finally:
        redis.client.config_set("maxmemory", 0)
        for broker in brokers:
            broker.wait_ready()


class TestStale:
    @pytest.fixture
    def expire(self, ask, broker, name):
        """Loads a value with a stale window, and waits until it is past its TTL."""

        def expire(**fill):
            token = ask(broker, name, stale_ms=STALE_MS).expect("granted").token
            assert broker.fill(token, ttl_ms=30, **fill).stored
            eventually(lambda: broker.get(name) is None, interval=0.01)

        return expire

    def test_a_thousand_callers_cause_one_load_and_none_waits(self, own, expire, brokers, name):
        expire(value=b"old")
        sessions = [own(broker.session()) for broker in brokers]
        callers = [sessions[n % 3].get_or_load(name, stale_ms=STALE_MS) for n in range(1000)]
        answers = [caller.outcome() for caller in callers]  # all come before the load has ended
        (loader,) = (callers[n] for n, (kind, _) in enumerate(answers) if kind == "granted")
        assert answers.count(("cached", pb.Cached(value=b"old", stale=True))) == 999
        assert loader.fill(value=b"new").expect("filled").stored
        for session in sessions:
            fresh = session.get_or_load(name, stale_ms=STALE_MS)
            assert fresh.expect("cached") == pb.Cached(value=b"new")

    @pytest.mark.parametrize(
        "old",
        [{"value": b""}, {"value": LARGE}, {"absent": True}],
        ids=["empty", "large", "absent"],
    )
    def test_it_is_served_during_a_reload_and_when_that_fails(
        self, ask, expire, broker, other, name, old
    ):
        expire(**old)
        stale = pb.Cached(stale=True, **old)
        token = ask(broker, name, stale_ms=STALE_MS).expect("granted").token
        assert ask(other, name, stale_ms=STALE_MS).expect("cached") == stale
        assert broker.fill(token, failure="no database") == pb.Filled(stale=stale)

    def test_each_caller_says_how_stale_a_value_may_be(self, ask, expire, broker, other, name):
        expire(value=b"old")
        token = ask(broker, name).expect("granted").token
        waiters = [ask(other, name)]
        assert_waiting(waiters)
        with refused("ABORTED"):
            ask(other, name, 0, stale_ms=10).next()
        assert ask(other, name, stale_ms=STALE_MS).expect("cached").stale
        assert broker.fill(token, failure="no database") == pb.Filled()
        waiters[0].expect("granted")

    @pytest.mark.parametrize("call", ["invalidate", "clear"])
    def test_nothing_is_served_after_an_invalidation(self, ask, expire, broker, other, name, call):
        expire(value=b"old")
        getattr(other, call)(name)
        token = ask(broker, name, stale_ms=STALE_MS).expect("granted").token
        with refused("ABORTED"):
            ask(other, name, 0, stale_ms=STALE_MS).next()
        assert broker.fill(token, failure="no database") == pb.Filled()

    def test_a_value_deleted_before_its_time_is_not_served(self, ask, direct, broker, name):
        broker.put(name, BINARY, stale_ms=STALE_MS)
        assert direct(name).get(name) == BINARY
        direct(name).delete(name)
        token = ask(broker, name, stale_ms=STALE_MS).expect("granted").token
        assert broker.fill(token, failure="no database") == pb.Filled()

    def test_nothing_stays_after_the_window(self, rig, broker, name):
        assert broker.put(name, b"v", ttl_ms=20, stale_ms=100)
        eventually(lambda: not rig.keys(name))
