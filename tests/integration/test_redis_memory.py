"""A Redis that is full."""

from tests.integration.claims import Unary, assert_free
from tests.support import refused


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
