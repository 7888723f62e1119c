"""Starting without Redis, and on data from a newer broker."""

from tests.integration.claims import FOREVER, assert_free
from tests.support import Broker, Redis, eventually, refused


def test_a_broker_started_before_redis_is_alive_and_becomes_ready_by_itself(own, claims, name):
    redis = own(Redis(start=False))
    broker = own(Broker(redis, lease=1, wait="listening"))
    eventually(lambda: broker.is_serving("liveness"))
    assert not broker.is_serving()
    assert not broker.status().granting
    eventually(lambda: str(redis.port) in broker.status().detail)
    with refused("UNAVAILABLE"):
        broker.acquire(name)
    waiter = claims.ask(broker, name, wait_ms=FOREVER)
    redis.start()
    broker.wait_ready()
    assert broker.status().granting
    waiter.granted()


def test_a_redis_in_a_newer_layout_is_refused_and_left_alone(own, redis, name):
    redis.client.hset("lockbroker:master", "layout", 2)
    before = redis.client.hgetall("lockbroker:master")
    broker = own(Broker(redis, wait="listening"))
    eventually(lambda: "newer" in broker.status().detail)
    with refused("FAILED_PRECONDITION", "newer"):
        broker.acquire(name, wait_ms=FOREVER)
    assert not broker.is_serving()
    assert redis.client.hgetall("lockbroker:master") == before
    broker.wait_for_log("newer")


def test_databases_keep_their_locks_apart(own, claims, redis, broker, name):
    redis.open(database=3)
    elsewhere = own(Broker(redis, {"spring.data.redis.database": 3}))
    claims.take(broker, name)
    assert_free(elsewhere, name)
