"""The cache layer. Each client meets one topology, and with --slow all four."""

import time

import pytest

from tests.clients.conformance.steps import LEASE
from tests.clients.driver import COMMANDS, Driver, marks_of
from tests.support import RIGS, Broker, eventually

CACHE_WAIT_MS = 200
STALE_MS = 120_000
USUAL_TOPOLOGY = dict.fromkeys(COMMANDS, "standalone") | {
    "cpp": "cluster",
    "go": "sentinel",
    "node": "redlock",
}


def paired(client, topology):
    slow = [] if topology == USUAL_TOPOLOGY[client] else [pytest.mark.slow]
    return pytest.param(
        (client, topology), id=f"{client}-{topology}", marks=marks_of(client) + slow
    )


@pytest.fixture(scope="module", params=[paired(each, on) for each in COMMANDS for on in RIGS])
def pair(request):
    return request.param


@pytest.fixture(scope="module")
def client(pair):
    return pair[0]


@pytest.fixture(scope="module")
def rig(pair):
    with RIGS[pair[1]](failure_ms=None) as rig:
        yield rig


@pytest.fixture(scope="module")
def shared_broker(rig):
    settings = {"lockbroker.cache.wait": f"{CACHE_WAIT_MS}ms"}
    with Broker(rig, settings, lease=LEASE, wait="listening") as broker:
        yield broker


@pytest.fixture
def driver(shared_driver, broker, rig, name):
    """Needs no lock, and so does not wait out the quiet period of a Redis that was restarted."""
    warm_up = f"{{{name}}}:warm-up"
    eventually(lambda: shared_driver.send("put", warm_up, "x").next() == ["stored", "true"])
    return shared_driver


@pytest.fixture
def redis(rig, name):
    """The master that keeps the key `name`, and every key that starts with `{name}`."""
    return rig.cache_owner(name)


def put(driver, key, text, **options):
    driver.send("put", key, text, **options).expect("stored", "true")


def refusal(command):
    return " ".join(command.expect("error", "other"))


def waiting(driver, broker, key, count):
    """Callers that share what comes of the running load, even if it is not stored."""
    waiters = [driver.send("load", key, wait=30_000) for _ in range(count)]
    eventually(lambda: broker.status().waiters == count, interval=0.01)
    # The status counts them before Redis has said who loads. This refusal comes only after.
    driver.send("load", key, wait=0).expect("error", "busy")
    return waiters


def loading(driver, key, **options):
    load = driver.send("load", key, **options)
    load.expect("loading")
    return load


def test_one_caller_loads_for_all(driver, redis, name):
    loader = loading(driver, name, ttl=50_000)
    waiters = [driver.send("load", name, wait=30_000) for _ in range(3)]
    loader.send("return", "süß").expect("value", "süß")
    for waiter in waiters:
        waiter.expect("value", "süß")
    assert redis.client.get(name) == "süß"
    assert 0 < redis.client.pttl(name) <= 50_000


def test_callers_of_several_keys_each_get_their_own_value(driver, redis, name):
    values = {f"{{{name}}}:a": "a" * 5000, f"{{{name}}}:b": "b", f"{{{name}}}:c": "c"}
    redis.client.mset(values)
    for load, key in [(driver.send("load", key), key) for key in [*values] * 10]:
        load.expect("value", values[key])


def test_a_loader_that_throws_passes_its_turn_to_one_waiter(driver, name):
    loader = loading(driver, name)
    waiters = [driver.send("load", name, wait=30_000) for _ in range(2)]
    loader.send("throw").expect("error", "loader")
    heir = eventually(lambda: next((each for each in waiters if not each.is_quiet), None))
    heir.expect("loading")
    heir.send("return", "second")
    for waiter in waiters:
        waiter.expect("value", "second")


def test_absence_is_cached_until_invalidated(driver, name):
    loading(driver, name).send("return-absent").expect("absent")
    driver.send("load", name).expect("absent")
    driver.send("invalidate", name).expect("invalidated")
    loading(driver, name).send("return", "found").expect("value", "found")


def test_a_value_invalidated_during_its_load_is_returned_but_not_stored(driver, redis, name):
    loader = loading(driver, name)
    driver.send("invalidate", name).expect("invalidated")
    loader.send("return", "old").expect("value", "old")
    assert redis.client.get(name) is None


def test_a_waiter_can_give_up(driver, name):
    loader = loading(driver, name)
    cancelled = driver.send("load", name, wait=30_000)
    driver.send("load", name, wait=0).expect("error", "busy")
    cancelled.send("cancel").expect("error", "cancelled")
    loader.send("throw").expect("error", "loader")
    loading(driver, name, wait=30_000).send("return", "next").expect("value", "next")


def test_the_broker_says_how_long_a_waiter_waits(driver, name):
    loader = loading(driver, name)
    patient = driver.send("load", name, wait=20_000)
    started = time.monotonic()
    driver.send("load", name).expect("error", "busy")
    assert time.monotonic() - started >= 0.9 * CACHE_WAIT_MS / 1000
    for load in (loader.send("return", "late"), patient):
        load.expect("value", "late")


@pytest.mark.slow
def test_by_default_waiters_follow_a_loader_that_takes_five_seconds(client, own, rig, name):
    driver = own(Driver(client, own(Broker(rig)).address))
    loader = loading(driver, name)
    waiters = [driver.send("load", name) for _ in range(11)]
    time.sleep(5)
    for load in (loader.send("return", "slow"), *waiters):
        load.expect("value", "slow")


class TestMistakes:
    @pytest.mark.parametrize("ttl", [0, -1])
    def test_a_ttl_that_stores_nothing_is_refused_before_the_load(self, driver, redis, name, ttl):
        assert "ttl" in refusal(driver.send("load", name, ttl=ttl)).lower()
        assert "ttl" in refusal(driver.send("put", name, "value", ttl=ttl)).lower()
        assert not redis.client.exists(name)

    def test_a_loader_may_ask_for_other_keys_but_not_for_its_own(self, driver, name):
        outer = loading(driver, name)
        assert "own key" in refusal(outer.nest(name))
        inner = outer.nest(f"{{{name}}}:part")
        inner.expect("loading")
        assert "own key" in refusal(inner.nest(name))
        inner.send("return", "part").expect("value", "part")
        outer.nest(f"{{{name}}}:part").expect("value", "part")
        outer.send("return", "whole").expect("value", "whole")
        driver.send("load", name).expect("value", "whole")


class TestPlainCalls:
    def test_get_tells_a_value_from_an_absence_and_from_nothing(self, driver, name):
        loader = loading(driver, name)
        driver.send("get", name).expect("missing")
        loader.send("return-absent").expect("absent")
        driver.send("get", name).expect("absent")
        put(driver, name, "süß")
        driver.send("get", name).expect("value", "süß")

    def test_put_takes_a_ttl_and_can_leave_what_is_there(self, driver, redis, name):
        put(driver, name, "first", ttl=50_000, if_absent="true")
        driver.send("put", name, "second", if_absent="true").expect("stored", "false")
        assert redis.client.get(name) == "first"
        assert 0 < redis.client.pttl(name) <= 50_000

    def test_a_value_can_be_stored_for_ever(self, driver, redis, name):
        put(driver, f"{{{name}}}:put", "value", ttl="never")
        loading(driver, name, ttl="never").send("return", "value").expect("value", "value")
        assert [redis.client.pttl(key) for key in (name, f"{{{name}}}:put")] == [-1, -1]

    def test_a_load_does_not_replace_a_value_put_meanwhile(self, driver, redis, name):
        loader = loading(driver, name)
        put(driver, name, "new")
        loader.send("return", "old").expect("value", "old")
        assert redis.client.get(name) == "new"

    def test_clear_drops_the_values_under_a_prefix(self, driver, redis, name):
        keys = [f"{{{name}}}:a:1", f"{{{name}}}:a:2", f"{{{name}}}:b"]
        redis.client.mset(dict.fromkeys(keys, "value"))
        driver.send("clear", f"{{{name}}}:a:").expect("cleared", "2")
        assert "prefix" in refusal(driver.send("clear"))
        assert redis.client.mget(keys) == [None, None, "value"]


class TestStale:
    @pytest.fixture
    def reloader(self, driver, name):
        """Has the turn to reload "old", which is past its TTL."""
        put(driver, name, "old", ttl=20, stale=STALE_MS)
        eventually(lambda: driver.send("get", name).next() == ["missing"], interval=0.02)
        return loading(driver, name, stale=STALE_MS)

    def test_the_old_value_is_served_while_one_caller_reloads(self, driver, reloader, name):
        driver.send("load", name, stale=STALE_MS).expect("value", "old")
        reloader.send("return", "new").expect("value", "new")
        driver.send("load", name, stale=STALE_MS).expect("value", "new")

    def test_the_old_value_is_served_if_the_reload_fails(self, reloader):
        reloader.send("throw").expect("value", "old")

    def test_nothing_stale_is_served_after_an_invalidation(self, driver, reloader, name):
        driver.send("invalidate", name).expect("invalidated")
        reloader.send("throw").expect("error", "loader")


class TestTrouble:
    @pytest.fixture
    def make_redis_full(self, redis):
        yield lambda: redis.client.config_set("maxmemory", 1)
        redis.client.config_set("maxmemory", 0)

    @pytest.mark.parametrize("cause", ["kaputt", "ü" * 100_000], ids=["short", "long"])
    def test_a_second_failure_in_a_row_reaches_the_waiters(self, driver, broker, name, cause):
        loader = loading(driver, name)
        waiters = waiting(driver, broker, name, 3)
        loader.send("throw").expect("error", "loader")
        heir = eventually(lambda: next((each for each in waiters if not each.is_quiet), None))
        heir.expect("loading")
        heir.send("throw", cause).expect("error", "loader")
        waiters.remove(heir)
        for waiter in waiters:
            message = " ".join(waiter.expect("error", "load-failed"))
            assert cause[:6] in message
            assert len(message) < 5000

    @pytest.mark.parametrize("when", ["before", "during"])
    def test_all_get_the_value_though_redis_is_full(
        self, driver, broker, redis, make_redis_full, name, when
    ):
        if when == "before":
            make_redis_full()
        loader = loading(driver, name)
        waiters = waiting(driver, broker, name, 2)
        make_redis_full()
        for load in (loader.send("return", "unstored"), *waiters):
            load.expect("value", "unstored")
        assert redis.client.get(name) is None

    def test_all_share_one_load_though_redis_is_down(self, driver, broker, rig, name):
        for server in rig.servers:
            server.kill()
        try:
            eventually(lambda: not broker.is_serving())
            loader = loading(driver, name)
            waiters = waiting(driver, broker, name, 2)
            for load in (loader.send("return", "unstored"), *waiters):
                load.expect("value", "unstored")
        finally:
            for server in rig.servers:
                server.restart()

    def test_a_value_too_large_to_store_reaches_its_caller(self, driver, redis, name):
        huge = "x" * (5 << 20)
        assert loading(driver, name).send("return", huge).expect("value") == [huge]
        eventually(lambda: name in driver.log)
        loading(driver, name, wait=30_000).send("return", "small").expect("value", "small")

    def test_a_value_reaches_its_caller_though_the_broker_is_gone(self, driver, broker, name):
        """One is loaded while its turn lasts, and the other after its turn is lost."""
        keys = [f"{{{name}}}:early", f"{{{name}}}:late"]
        early, late = (loading(driver, key) for key in keys)
        broker.kill()
        early.send("return", "early")
        eventually(lambda: keys[1] in driver.log)
        late.send("return", "late").expect("value", "late")
        early.expect("value", "early")
        eventually(lambda: keys[0] in driver.log)
