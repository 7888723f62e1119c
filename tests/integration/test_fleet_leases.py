"""Brokers on one Redis have different leases."""

from tests.integration.claims import FOREVER
from tests.integration.losses import (
    assert_lost_first,
    quiet_periods,
)
from tests.support import (
    Broker,
    Proxy,
    eventually,
    throughout,
)


def test_the_longest_lease_sets_the_quiet_period(own, claims, redis, name):
    proxy = own(Proxy(redis))
    brief = own(Broker(redis, lease=1))
    cut_off = own(Broker(proxy, lease=5))
    held = claims.take(cut_off, name)
    proxy.refuse()
    for _ in range(2):  # the second must not make it forget
        before = quiet_periods(brief)
        redis.restart()
        eventually(lambda before=before: quiet_periods(brief) > before)
    assert_lost_first(held, claims.ask(brief, name, wait_ms=FOREVER))


def test_a_late_broker_lengthens_a_quiet_period_and_none_shortens_it(own, redis):
    late = own(Broker(redis, lease=600))
    late.freeze()
    redis.restart()
    newcomer = own(Broker(redis, lease=1))
    late.thaw()
    eventually(lambda: newcomer.status().opens_in_ms > 500_000)
    late.kill()
    newcomer.restart(wait="listening")
    eventually(lambda: newcomer.status().opens_in_ms > 500_000)
    throughout(1, lambda: newcomer.status().opens_in_ms > 500_000)


def test_a_fleet_shortens_its_lease_by_a_rolling_restart(own, claims, redis, name):
    with Broker(redis, lease=2):
        broker = own(Broker(redis, lease=1))
    held = claims.take(broker, name)
    eventually(lambda: "2000:" not in redis.client.hget("lockbroker:master", "leases"))
    held.events.expect_nothing()
    assert quiet_periods(broker) == 0
    redis.client.flushall()
    assert eventually(lambda: broker.status().opens_in_ms) <= 1000
