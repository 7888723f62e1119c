"""A Redis that is full, or that evicts."""

from tests.integration.claims import Unary, assert_free
from tests.support import Broker, Redis, eventually, refused

EVICTING = ("maxmemory 100mb", "maxmemory-policy volatile-lru")
CURES = ("noeviction", "allow-eviction")


def test_a_full_redis_refuses_acquires_but_renews_and_releases(claims, redis, broker, other, name):
    watched = claims.take(broker, name)
    fixed = claims.take(broker, f"{name}:fixed", Unary)
    claims.queue(other, f"{name}:fixed")
    redis.client.config_set("maxmemory", 1)

    with refused("RESOURCE_EXHAUSTED", "memory"):
        broker.acquire(f"{name}:new")
    assert other.renew(fixed.grant.token).valid_ms > 0
    watched.events.expect_nothing(1.2 * broker.lease)
    assert watched.release()
    assert fixed.release()
    assert not redis.client.exists(name)

    redis.client.config_set("maxmemory", 0)
    assert_free(broker, f"{name}:new")


def test_an_evicting_redis_gives_no_locks_but_loads_the_cache(own, name):
    broker = own(Broker(own(Redis(*EVICTING, opened=True)), wait="listening"))
    broker.wait_for_log("volatile-lru", *CURES)
    eventually(lambda: all(cure in broker.status().detail for cure in CURES))
    assert not broker.is_serving()
    with refused("FAILED_PRECONDITION", *CURES):
        broker.acquire(name)
    with broker.get_or_load(name) as loader:
        assert broker.fill(loader.expect("granted").token, value=b"value").stored


def test_eviction_can_be_accepted(own, name):
    redis = own(Redis(*EVICTING, opened=True))
    assert_free(own(Broker(redis, {"lockbroker.allow-eviction": True})), name)


def test_the_guard_follows_the_servers_settings_and_spares_holds(claims, redis, broker, name):
    held = claims.take(broker, name)
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    held.events.expect("renewed")
    assert_free(broker, f"{name}:other")  # without a limit, nothing is evicted

    redis.client.config_set("maxmemory", "100mb")
    eventually(lambda: not broker.is_serving())
    held.events.expect_nothing(broker.lease)
    redis.client.config_set("maxmemory-policy", "noeviction")
    broker.wait_ready()
    assert held.release()
