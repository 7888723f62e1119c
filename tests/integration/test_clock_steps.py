"""Redis's wall clock steps, and with it the end of every lease."""

import pytest

from tests.faults.clocks import SkewableRedis
from tests.integration.claims import Unary, assert_busy, assert_frees
from tests.integration.losses import (
    HOUR_MS,
    assert_kept,
    await_quiet_period,
    fences,
)
from tests.support import (
    Broker,
    refused,
)


@pytest.fixture
def skewable(own):
    return own(SkewableRedis(opened=True))


def test_a_step_forward_of_redis_s_clock_loses_no_hold(own, claims, skewable, name):
    holder, other = (own(Broker(skewable, lease=4)) for _ in range(2))
    held = claims.take(holder, name)
    fixed = claims.take(holder, f"{name}:fixed", Unary, lease_ms=HOUR_MS)
    skewable.skew(2 * 3600)
    with refused("UNAVAILABLE", "clock"):
        other.acquire(name)
    assert_kept(claims, held, other, name)
    assert fences(other, f"{name}:fixed") == [fixed.grant.fence]


def test_a_broker_that_starts_after_a_step_forward_lets_the_others_speak(own, claims, skewable):
    held = claims.take(own(Broker(skewable, lease=4)), "name")
    skewable.skew(15)
    assert_kept(claims, held, own(Broker(skewable, lease=4, wait="listening")), "name")


def test_after_a_step_back_a_new_broker_grants_within_a_lease_or_so(own, name):
    redis = own(SkewableRedis())
    with Broker(redis) as first:
        earlier = first.acquire(f"{name}:other")
    redis.skew(-3600)
    assert own(Broker(redis)).acquire(name).fence > earlier.fence


def test_a_step_back_does_not_lengthen_the_lease_of_a_holder_that_has_died(
    own, claims, skewable, name
):
    doomed, other = (own(Broker(skewable)) for _ in range(2))
    held = claims.take(other, f"{name}:live")
    claims.take(doomed, name)
    claims.queue(doomed, name)
    claims.take(doomed, f"{name}:alone")
    doomed.kill()
    skewable.skew(-3600)
    await_quiet_period(other, 0)
    assert_frees(other, name)
    assert_frees(other, f"{name}:alone")
    assert_busy(other, f"{name}:live")
    held.events.expect_nothing()
