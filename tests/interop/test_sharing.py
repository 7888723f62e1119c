"""A broker and the real other clients on the same keys: the table in docs/migrating.md."""

import time

import pytest
from redis import ResponseError

from tests.clients.driver import needs
from tests.interop.peers import JAVA, LONG_MS, REDSYNC, Peer, Program, RedisPy
from tests.support import Broker, ClusterRig, eventually, pb, refused
from tests.support.fixtures import module_broker, module_redis

pytestmark = pytest.mark.xdist_group("interop")

REDISSON = ["rlock", "fair", "read", "write"]
KINDS = [
    *(pytest.param(kind, marks=needs("java")) for kind in [*REDISSON, "set-if-absent"]),
    pytest.param("redsync", marks=needs("go")),
    "redis-py",
]
MODES = {
    "exclusive": {},
    "shared": {"mode": pb.LOCK_MODE_SHARED},
    "semaphore": {"mode": pb.LOCK_MODE_SEMAPHORE, "capacity": 5},
}


redis, broker = module_redis(), module_broker(lease=None)


@pytest.fixture(scope="module")
def jvm(own_for_module):
    return own_for_module(Program(JAVA))


@pytest.fixture
def peer(request, own, redis, kind):
    if kind == "redis-py":
        return RedisPy(redis.client)
    program = own(Program(REDSYNC)) if kind == "redsync" else request.getfixturevalue("jvm")
    return Peer(program, kind, redis.url)


@pytest.mark.parametrize("kind", KINDS)
class TestExclusion:
    @pytest.mark.parametrize("mode", MODES)
    def test_our_hold_keeps_them_out(self, broker, peer, name, mode):
        grant = broker.acquire(name, lease_ms=LONG_MS, **MODES[mode])
        assert peer.try_lock(name) == "busy"
        assert broker.release(grant.token).was_held
        assert peer.try_lock(name) == "granted"
        assert peer.unlock() == "unlocked"

    def test_their_hold_keeps_us_out_and_is_left_alone(self, broker, redis, peer, name):
        assert peer.try_lock(name) == "granted"
        before = redis.client.dump(name)
        waiter = broker.hold(name, wait_ms=-1)
        for fields in MODES.values():
            with refused("ABORTED"):
                broker.acquire(name, **fields)
        assert not broker.force_release(name).holders
        assert broker.inspect(name).foreign
        assert redis.client.dump(name) == before

        waiter.expect_nothing(0.2)
        assert peer.unlock() == "unlocked"
        waiter.expect("granted")
        waiter.close()

    def test_their_late_release_spares_our_hold(self, broker, redis, peer, name):
        assert peer.try_lock(name) == "granted"
        redis.client.delete(name)  # as if it had expired
        grant = broker.acquire(name, lease_ms=LONG_MS)
        peer.unlock()
        assert broker.release(grant.token).was_held


@needs("java")
class TestWakingAnRLock:
    """Every TTL here is longer than the wait, so no expiry can stand in for a wake-up."""

    @pytest.fixture(scope="class", params=["standalone", "cluster"])
    @classmethod
    def site(cls, request, own_for_module, redis, broker, jvm):
        """A broker, an RLock, and a count of a lock's listeners."""
        servers, url, numsub = [redis], redis.url, "NUMSUB"
        if request.param == "cluster":
            rig = own_for_module(ClusterRig(failure_ms=None))
            servers, url, numsub = rig.servers, f"cluster://{rig.servers[0].address}", "SHARDNUMSUB"
            broker = own_for_module(Broker(rig))

        def listeners(name):
            channel = "redisson_lock__channel:" + (name if "{" in name else f"{{{name}}}")
            return sum(
                server.client.execute_command("PUBSUB", numsub, channel)[1] for server in servers
            )

        return broker, Peer(jvm, "rlock", url), listeners

    @pytest.fixture(params=["{}", "{{{}}}:tagged"], ids=["plain", "tagged"])
    def key(self, request, name):
        return request.param.format(name)

    @pytest.mark.parametrize("ending", ["release", "force_release"])
    def test_our_release_wakes_their_waiter(self, site, key, ending):
        broker, rlock, listeners = site
        grant = broker.acquire(key, wait_ms=-1, lease_ms=LONG_MS)
        rlock.start_waiting(key, 30_000)
        eventually(lambda: listeners(key))
        time.sleep(0.2)  # Redisson tries once more after subscribing; let that fail
        released = time.monotonic()
        if ending == "release":
            broker.release(grant.token)
        else:
            broker.force_release(key)
        assert rlock.answer() == "granted"
        assert time.monotonic() - released < 20  # not a last try as its wait ends
        assert rlock.unlock() == "unlocked"

    def test_their_release_wakes_our_waiter(self, site, key):
        broker, rlock, listeners = site
        assert rlock.try_lock(key) == "granted"
        waiter = broker.hold(key, wait_ms=-1)
        eventually(lambda: listeners(key))
        assert rlock.unlock() == "unlocked"
        waiter.expect("granted")
        waiter.close()
        eventually(lambda: not listeners(key))


class TestWhatIsNotShared:
    @needs("java")
    @pytest.mark.parametrize("kind", ["fair", "read", "write"])
    def test_redissons_other_waiters_get_in_once_the_ttl_they_saw_has_passed(
        self, broker, peer, name
    ):
        broker.acquire(name, lease_ms=500)
        peer.start_waiting(name, 30_000)
        assert peer.answer() == "granted"
        assert peer.unlock() == "unlocked"

    @pytest.mark.parametrize("kind", ["redis-py"])
    def test_the_key_is_never_free_while_our_queue_lasts(self, broker, peer, name):
        first = broker.acquire(name)
        waiter = broker.hold(name, wait_ms=-1)
        eventually(lambda: broker.inspect(name).waiter_count)
        broker.release(first.token)
        assert peer.try_lock(name) == "busy"
        waiter.expect("granted")
        waiter.close()

    @pytest.mark.parametrize("question", ["locked", "owned"])
    def test_redis_py_cannot_ask_about_our_hold(self, broker, redis, name, question):
        broker.acquire(name, lease_ms=LONG_MS)
        with pytest.raises(ResponseError, match="WRONGTYPE"):
            getattr(redis.client.lock(name), question)()

    @pytest.mark.parametrize("kind", ["redis-py"])
    def test_they_must_spell_out_the_key_prefix(self, own, redis, peer, name):
        own(Broker(redis, {"lockbroker.key-prefix": "shop:"})).acquire(name, lease_ms=LONG_MS)
        assert peer.try_lock(f"shop:{name}") == "busy"
        assert peer.try_lock(name) == "granted"

    @needs("java")
    @pytest.mark.parametrize("kind", ["spring-integration"])
    def test_spring_integration_is_excluded_by_an_exception(self, broker, peer, name):
        key = f"registry:{name}"
        grant = broker.acquire(key, lease_ms=LONG_MS)
        assert "WRONGTYPE" in peer.try_lock(key)
        assert broker.release(grant.token).was_held

        assert peer.try_lock(key) == "granted"
        with refused("ABORTED"):
            broker.acquire(key)
        assert peer.unlock() == "unlocked"
