"""Cache loading when loaders die, and when Redis is away, evicts, fails over or is kept busy."""

import itertools
import queue
import time

import grpc
import pytest
from redis import ConnectionError as RedisConnectionError

from tests.integration.claims import FOREVER
from tests.integration.holder import Holder
from tests.integration.loads import assert_waiting, next_loader
from tests.support import RIGS, Broker, Proxy, Redis, eventually, pb, refused
from tests.support.management import Management

MEGABYTE = 1 << 20


@pytest.mark.parametrize("victim", ["loader", "broker"])
def test_exactly_one_waiter_takes_over_from_a_dead_loader(own, redis, broker, other, name, victim):
    doomed = own(Broker(redis))
    loader = own(Holder(doomed, "GetOrLoad", key=name))
    waiters = [own(through.get_or_load(name, wait_ms=FOREVER)) for through in (broker, other) * 3]
    assert_waiting(waiters)
    (loader.close if victim == "loader" else doomed.kill)()
    _, grant = next_loader(waiters)
    waiters[0].expect_nothing(0.2)
    assert broker.fill(grant.token, value=b"v").stored
    assert [waiter.expect("cached").value for waiter in waiters] == [b"v"] * 5


def test_a_fill_after_a_lost_turn_stores_nothing(own, redis, other, name):
    proxy = own(Proxy(redis))
    isolated = own(Broker(proxy))
    loader = own(isolated.get_or_load(name))
    stale = loader.expect("granted").token
    proxy.black_hole()
    token = own(other.get_or_load(name, wait_ms=FOREVER)).expect("granted").token
    proxy.heal()
    loader.expect("lost")
    assert not other.fill(stale, value=b"stale").stored
    assert other.fill(token, value=b"fresh").stored
    assert redis.client.get(name) == "fresh"


def test_callers_on_one_broker_share_their_trips_to_redis(own, redis, broker, name):
    redis.client.set(name, "x" * 10_000)
    session = own(broker.session())
    before = redis.client.info("stats")["total_net_output_bytes"]
    with session.batch():
        callers = [session.get_or_load(name) for _ in range(1000)]
    assert all(len(caller.expect("cached").value) == 10_000 for caller in callers)
    assert redis.client.info("stats")["total_net_output_bytes"] - before < 100 * 10_000


def test_a_session_that_takes_repeats_gets_a_shared_value_once(redis, broker, name):
    values = {f"{name}:a": b"a" * 10_000, f"{name}:b": b"b"}
    redis.client.mset(values)
    keys = [*values] * 50
    commands = [{"id": index, "get_or_load": {"key": key}} for index, key in enumerate(keys)]
    requests = queue.SimpleQueue()
    requests.put(pb.SessionRequest(commands=commands, takes_repeats=True))
    responses = broker.call(broker.stub.Session, iter(requests.get, None))
    events = itertools.chain.from_iterable(response.events for response in responses)

    sent = []
    for event in itertools.islice(events, len(keys)):
        if not event.cached.repeat:
            sent.append(event.cached.value)
        assert sent[-1] == values[keys[event.id]]
    requests.put(None)
    assert len(sent) <= 4  # the first to ask for a key has a trip to Redis of its own


def test_cache_settings_give_the_defaults(own, redis, name):
    settings = {"ttl": "1000s", "absent-ttl": "300ms", "jitter": 0, "wait": "200ms"}
    broker = own(Broker(redis, {"lockbroker.cache": settings}))
    token = own(broker.get_or_load(name)).expect("granted").token
    started = time.monotonic()
    with refused("ABORTED"):
        broker.get_or_load(name).next()
    assert time.monotonic() - started >= 0.19
    broker.fill(token, value=b"v")
    assert 980 < redis.client.ttl(name) <= 1000
    broker.invalidate(name)
    broker.fill(own(broker.get_or_load(name)).expect("granted").token, absent=True)
    eventually(lambda: own(broker.get_or_load(name)).outcome()[0] == "granted", timeout=15)


def test_loading_works_on_a_redis_that_evicts(own, name):
    redis = own(Redis("maxmemory 4mb", "maxmemory-policy allkeys-lru", opened=True))
    broker = own(Broker(redis))
    session = own(broker.session())
    value = b"x" * 50_000
    for key in (f"{name}:{n}" for n in range(150)):
        loader, waiter = session.get_or_load(key), session.get_or_load(key, wait_ms=FOREVER)
        loader.expect("granted")
        loader.fill(value=value).expect("filled")
        kind, body = waiter.outcome()
        assert (
            kind == "granted" or body.value == value
        )  # Redis may evict the turn, or the value, at once
    assert redis.client.info("stats")["evicted_keys"] > 0
    assert redis.client.keys(f"{name}:*")


def test_the_quiet_period_blocks_neither_hits_nor_loads(own, name):
    redis = own(Redis())
    redis.client.set(name, "v")
    broker = own(Broker(redis, lease=120, wait="listening"))
    eventually(lambda: broker.status().opens_in_ms)
    assert broker.get_or_load(name).expect("cached").value == b"v"
    assert broker.fill(
        own(broker.get_or_load(f"{name}:miss")).expect("granted").token, value=b"v"
    ).stored
    with refused("UNAVAILABLE", "quiet period"):
        broker.acquire(f"{name}:lock")


def test_a_value_at_the_limit_reaches_every_caller_of_a_session(own, broker, name):
    value = b"x" * (3 * MEGABYTE)
    session = own(broker.session())
    loader, *waiters = (session.get_or_load(name, wait_ms=FOREVER) for _ in range(5))
    loader.expect("granted")
    assert loader.fill(value=value).expect("filled").stored
    assert all(waiter.expect("cached").value == value for waiter in waiters)


def test_streaming_large_values_does_not_cost_a_watched_hold_a_renewal(own, claims, broker, name):
    session = own(broker.session())
    held = session.acquire(f"{name}:lock")
    valid_ms = held.expect("granted").valid_ms
    value = b"x" * MEGABYTE
    keys = [f"{name}:{n}" for n in range(8)]
    finish = time.monotonic() + 1.5 * broker.lease
    while time.monotonic() < finish:
        loaders = [session.get_or_load(key) for key in keys]
        for loader in loaders:
            loader.expect("granted")
            loader.fill(value=value)
        assert all(loader.expect("filled").stored for loader in loaders)
        assert all(
            caller.expect("cached").value == value
            for caller in [session.get_or_load(key) for key in keys]
        )
        for command in [session.invalidate(key) for key in keys]:
            command.expect("invalidated")
        time.sleep(0.1)
    while held.arrived < finish:
        valid_until = held.arrived + valid_ms / 1000
        valid_ms = held.expect("renewed").valid_ms
        assert held.arrived < valid_until


def test_a_session_that_asks_for_more_than_fits_its_buffer_gets_it_all(own, redis, broker, name):
    keys = [f"{name}:{n}" for n in range(20)]
    for key in keys:
        redis.client.setrange(key, MEGABYTE - 1, "x")
    session = own(broker.session())
    with session.batch():
        callers = [session.get_or_load(key) for key in keys * 3]
    assert all(len(caller.expect("cached").value) == MEGABYTE for caller in callers)


class TestWithoutRedis:
    @pytest.fixture
    def management(self):
        return Management()

    @pytest.fixture
    def proxy(self, own, redis):
        return own(Proxy(redis))

    @pytest.fixture
    def broker(self, own, proxy, management):
        return own(Broker(proxy, management))

    @pytest.fixture
    def session(self, own, broker):
        return own(broker.session())

    @staticmethod
    def waiting(session, key, count):
        """The broker has found Redis out of reach for them once a later caller is refused."""
        waiters = [session.get_or_load(key) for _ in range(count)]
        with refused("ABORTED"):
            session.get_or_load(key, wait_ms=0).next()
        return waiters

    @pytest.mark.parametrize("when", ["before", "during"])
    @pytest.mark.parametrize("fault", ["refuse", "black_hole"])
    def test_callers_share_one_load(self, proxy, broker, management, session, name, fault, when):
        fail = getattr(proxy, fault)
        if when == "before":
            fail()
        loader = session.get_or_load(name)
        loader.expect("granted")
        fail()
        waiters = self.waiting(session, name, 3)
        loader.expect("renewed")
        assert not loader.fill(value=b"v").expect("filled").stored
        assert [waiter.expect("cached").value for waiter in waiters] == [b"v"] * 3
        assert management.metrics()["lockbroker_cache_unstored_total"] == 1
        eventually(lambda: f'"{name}" was not stored' in broker.log)

    def test_failures_and_invalidations_count_too(self, proxy, broker, session, name):
        proxy.refuse()
        token = session.get_or_load(name).expect("granted").token
        with refused("UNAVAILABLE"):
            broker.invalidate(name)
        waiters = self.waiting(session, name, 3)
        assert not broker.fill(token, value=b"old").stored
        for cause in ("first cause", "second cause"):
            loader, _ = next_loader(waiters)
            loader.fill(failure=cause).expect("filled")
        with refused("UNKNOWN", "second cause"):
            waiters[0].next()
        proxy.heal()

        def stores():
            loader = session.get_or_load(name)
            loader.expect("granted")
            return loader.fill(value=b"v").expect("filled").stored

        eventually(stores)


def test_callers_share_one_load_while_redis_refuses_writes(own, name):
    redis = own(Redis(opened=True))
    session = own(own(Broker(redis)).session())
    redis.client.config_set("min-replicas-to-write", 1)
    loader = session.get_or_load(name)
    loader.expect("granted")
    waiters = TestWithoutRedis.waiting(session, name, 3)
    assert not loader.fill(value=b"v").expect("filled").stored
    assert [waiter.expect("cached").value for waiter in waiters] == [b"v"] * 3


def invalidate_in_three_ways(broker, name):
    broker.invalidate(f"{name}:invalidated")
    assert broker.put(f"{name}:put", b"new")
    assert broker.clear(f"{name}:clear") == 1


def old_values(name):
    return {f"{name}:{way}": "old" for way in ("invalidated", "put", "cleared", "untouched")}


def test_invalidations_are_repeated_before_a_restored_redis_serves(own, name):
    redis = own(Redis(opened=True))
    broker = own(Broker(redis))
    redis.client.mset(old_values(name))
    snapshot = redis.snapshot()
    invalidate_in_three_ways(broker, name)
    broker.freeze()
    redis.restart(snapshot)
    assert redis.client.exists(*old_values(name)) == 4
    broker.thaw()

    def read_all():
        return {key for key in old_values(name) if broker.get(key)}

    assert eventually(read_all, ignoring=grpc.RpcError) == {f"{name}:untouched"}


@pytest.mark.slow
@pytest.mark.parametrize("topology", ["sentinel", "cluster"])
def test_an_idle_broker_repeats_invalidations_on_a_promoted_replica(own, name, topology):
    rig = own(RIGS[topology](**({"replicas": True} if topology == "cluster" else {})))
    broker = own(Broker(rig))
    name = f"{{{name}}}"
    master = rig.cache_owner(name)
    replica = rig.servers[rig.servers.index(master) + len(rig.servers) // 2]
    master.client.mset(old_values(name))
    eventually(lambda: len(replica.client.keys(f"{name}:*")) == 4)
    # The replica can no longer follow, since its master will not copy anything to it.
    master.client.execute_command("ACL", "SETUSER", "default", "-psync", "-sync")
    master.client.client_kill_filter(_type="replica")
    invalidate_in_three_ways(broker, name)
    assert len(replica.client.keys(f"{name}:*")) == 4
    master.kill()
    eventually(
        lambda: replica.client.keys(f"{name}:*") == [f"{name}:untouched"],
        ignoring=RedisConnectionError,  # a Sentinel closes the connections of what it promotes
    )
