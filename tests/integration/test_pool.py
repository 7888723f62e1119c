"""The four settings of lettuce.pool, and connections that die."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.claims import assert_free, assert_frees
from tests.integration.redis_helpers import connections, use_every_feature
from tests.support import DOWN, Broker, Proxy, eventually, refused, throughout


def pool(**settings):
    prefix = "spring.data.redis.lettuce.pool."
    return {prefix + key.replace("_", "-"): value for key, value in settings.items()}


def lasting_connections(redis):
    """Their ids, without those of the brief ones by which a broker checks Redis's address."""
    earlier = {entry["id"] for entry in connections(redis)}
    time.sleep(0.5)
    return earlier & {entry["id"] for entry in connections(redis)}


def do_all_at_once(broker, name):
    """Work for which the broker would like a connection each."""

    def lock():
        assert_free(broker, f"{name}:lock")

    def load():
        with broker.get_or_load(f"{name}:value") as loader:
            assert broker.fill(loader.expect("granted").token, value=b"x" * 1_000_000).stored
        broker.invalidate(f"{name}:value")

    with ThreadPoolExecutor() as threads:
        for done in [threads.submit(work) for work in (lock, load, broker.list)]:
            done.result()


def test_min_idle_connections_are_opened_at_start_and_kept(own, redis):
    own(Broker(redis, pool(min_idle=5)))
    eventually(lambda: len(connections(redis)) >= 5)
    first = {entry["id"] for entry in connections(redis)}
    redis.client.client_kill_filter(_type="normal")
    eventually(lambda: len({entry["id"] for entry in connections(redis)} - first) >= 5)


@pytest.mark.parametrize("max_active", [2, 3])
def test_max_active_is_never_exceeded_and_all_work_is_done(own, redis, name, max_active):
    proxy = own(Proxy(redis))
    broker = own(Broker(proxy, pool(max_active=max_active), lease=6))
    proxy.delay(0.03, DOWN)
    for _ in range(3):
        do_all_at_once(broker, name)
    # Below max-idle, one closes only to make way for a new one. So the count never falls for long.
    eventually(lambda: len(connections(redis)) == max_active)


def test_every_feature_works_with_the_least_pool(own, claims, redis, name):
    brokers = [own(Broker(redis, pool(max_active=2, max_idle=0))) for _ in range(2)]
    use_every_feature(claims, *brokers, name, f"{name}:value")


def test_connections_above_max_idle_close_when_idle(own, redis, name):
    proxy = own(Proxy(redis))
    broker = own(Broker(proxy, pool(max_idle=1), lease=6))
    proxy.delay(0.05, DOWN)
    eventually(lambda: do_all_at_once(broker, name) or len(connections(redis)) > 2)
    proxy.heal()
    eventually(lambda: len(connections(redis)) == 2)  # the other one carries notifications


def test_max_wait_bounds_the_wait_for_a_connection(own, redis):
    proxy = own(Proxy(redis))
    settings = pool(max_active=2, max_wait="50ms") | {"spring.data.redis.timeout": "20s"}
    broker = own(Broker(proxy, settings, lease=60))

    def has_redialled():
        """That replaces its one connection, and max-wait does not bound the opening of another."""
        record = redis.client.hgetall("lockbroker:master")
        return any(field.startswith("via:") and value[0] != "0" for field, value in record.items())

    eventually(has_redialled)
    proxy.black_hole(DOWN)
    time.sleep(2)  # its next check of the master takes the connection, and gets no answer
    with refused("UNAVAILABLE", "max-wait"):
        broker.invalidate("key")  # on a lane of its own, so that it needs a connection
    proxy.heal()
    broker.wait_ready()


def test_an_idle_broker_keeps_its_connections(redis, broker):
    def subscribed():
        return any(entry["sub"] != "0" for entry in connections(redis))

    eventually(subscribed)
    first = lasting_connections(redis)
    throughout(1.5, lambda: first <= {entry["id"] for entry in connections(redis)})


def test_connections_that_die_in_silence_are_replaced(own, redis, name):
    proxy = own(Proxy(redis))
    broker = own(Broker(proxy))
    eventually(lambda: redis.client.pubsub_channels())
    first = {entry["id"] for entry in connections(redis)}
    proxy.drop(DOWN)
    eventually(lambda: not first & {entry["id"] for entry in connections(redis)})
    proxy.heal()
    eventually(lambda: redis.client.pubsub_channels())
    assert_frees(broker, name)


def test_a_broker_that_was_frozen_does_not_blame_redis(own, redis, name):
    proxy = own(Proxy(redis))
    broker = own(Broker(proxy, {"spring.data.redis.timeout": "1s"}, lease=20))
    first = lasting_connections(redis)
    proxy.delay(0.3, DOWN)
    call = own(broker.hold(name))
    eventually(lambda: redis.client.exists(name), interval=0.005)
    broker.freeze()
    call.expect_nothing(1.5)
    broker.thaw()
    call.expect("granted")
    assert first <= {entry["id"] for entry in connections(redis)}


def test_holds_go_on_while_redis_is_at_maxclients(claims, redis, broker, name):
    held = claims.take(broker, name)
    held.events.expect("renewed")
    redis.client.config_set("maxclients", len(redis.client.client_list()))
    held.events.expect_nothing(2 * broker.lease)
