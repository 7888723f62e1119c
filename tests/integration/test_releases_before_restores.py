"""A release that meets a loss of data ends its long hold for good, and leaves a keep in force."""

import time

import pytest

from tests.integration.claims import assert_busy, assert_free
from tests.integration.losses import HOUR_MS, await_mirroring, await_quiet_period
from tests.integration.slow_links import LEASE, end_of_quiet_period
from tests.support import Broker, Proxy, eventually, refused


@pytest.mark.parametrize("released", ["before the loss", "by its granter", "once it is back"])
def test_a_hold_stays_ended_when_the_quiet_period_is_made_longer(own, redis, name, released):
    """`late` makes it longer and never knew the hold. `stale` returns after its first end."""
    late_way, stale_way = own(Proxy(redis)), own(Proxy(redis))
    late, stale, ender = (own(Broker(way, lease=LEASE)) for way in (late_way, stale_way, redis))
    late.acquire(f"{name}:other", lease_ms=HOUR_MS)
    late_way.refuse()
    grant = (stale if released == "once it is back" else ender).acquire(name, lease_ms=HOUR_MS)
    await_mirroring([redis])
    stale_way.refuse()
    if released == "before the loss":
        assert ender.release(grant.token).was_held
    redis.client.flushall()
    if released == "once it is back":
        eventually(lambda: redis.client.exists(name))
    if released != "before the loss":
        assert ender.release(grant.token).was_held
    eventually(lambda: redis.client.exists(name))
    ender.kill()
    first_end = end_of_quiet_period(redis)
    eventually(lambda: time.time() > first_end - 1.5)
    late_way.heal()
    eventually(lambda: time.time() > first_end + 0.2)
    stale_way.heal()
    await_quiet_period(stale, 0)
    assert_free(stale, name)


@pytest.mark.parametrize("kept", ["before the loss", "once it is back"])
def test_a_hold_stays_ended_when_its_short_keep_runs_out(own, redis, name, kept):
    way = own(Proxy(redis))
    stale, ender = own(Broker(way, lease=2 * LEASE)), own(Broker(redis, lease=2 * LEASE))
    grant = stale.acquire(name, lease_ms=HOUR_MS)
    await_mirroring([redis])
    way.refuse()
    if kept == "before the loss":
        assert ender.release(grant.token, keep_ms=1500).was_held
    redis.client.flushall()
    eventually(lambda: redis.client.exists(name))
    if kept == "once it is back":
        assert ender.release(grant.token, keep_ms=1500).was_held
    ender.kill()
    time.sleep(1.6)
    way.heal()
    await_quiet_period(stale, 0)
    assert_free(stale, name)


def test_a_keep_that_was_forced_stays_ended(own, redis, name):
    way = own(Proxy(redis))
    stale, ender = own(Broker(way, lease=LEASE)), own(Broker(redis, lease=LEASE))
    assert stale.release(stale.acquire(name).token, keep_ms=HOUR_MS).was_held
    await_mirroring([redis])
    way.refuse()
    ender.force_release(name)
    redis.client.flushall()
    eventually(lambda: redis.client.exists(name))
    ender.kill()
    way.heal()
    await_quiet_period(stale, 0)
    assert_free(stale, name)


def flush_for_a_newcomer(own, redis, way):
    """Cuts `way` first, so that nothing is restored. Returns a broker in the quiet period."""
    way.refuse()
    redis.client.flushall()
    newcomer = own(Broker(redis, lease=LEASE, wait="listening"))
    newcomer.wait_for_log("granting resumes in")
    return newcomer


def lose_before_a_newcomer(own, redis, name):
    """Returns a long hold's token, its granter's cut way to Redis, the granter and a newcomer."""
    way = own(Proxy(redis))
    granter = own(Broker(way, lease=LEASE))
    grant = granter.acquire(name, lease_ms=HOUR_MS)
    await_mirroring([redis])
    return grant.token, way, granter, flush_for_a_newcomer(own, redis, way)


def test_a_hold_that_was_released_before_it_was_back_stays_ended(own, redis, name):
    token, way, granter, newcomer = lose_before_a_newcomer(own, redis, name)
    newcomer.release(token)
    newcomer.kill()
    eventually(lambda: time.time() > end_of_quiet_period(redis))
    way.heal()
    await_quiet_period(granter, 0)
    assert_free(granter, name)


def test_a_keep_waits_for_its_hold_to_be_back(own, redis, name):
    token, way, granter, newcomer = lose_before_a_newcomer(own, redis, name)
    with refused("UNAVAILABLE", "keeps trying: quiet period"):
        newcomer.release(token, keep_ms=HOUR_MS // 2)
    way.heal()
    await_quiet_period(granter, 0)
    eventually(lambda: granter.inspect(name).holders[0].expires_in_ms <= HOUR_MS // 2)
    assert_busy(granter, name)


def test_a_second_release_does_not_stop_a_keep_from_being_restored(own, redis, name):
    way = own(Proxy(redis))
    keeper = own(Broker(way, lease=LEASE))
    grant = keeper.acquire(name, lease_ms=HOUR_MS)
    assert keeper.release(grant.token, keep_ms=HOUR_MS).was_held
    newcomer = flush_for_a_newcomer(own, redis, way)
    assert not newcomer.release(grant.token).was_held
    way.heal()
    await_quiet_period(keeper, 0)
    assert_busy(keeper, name)


def test_a_keep_whose_answer_was_lost_is_restored(own, redis, name):
    way = own(Proxy(redis))
    granter, keeper = own(Broker(redis, lease=LEASE)), own(Broker(way, lease=LEASE))
    grant = granter.acquire(name, lease_ms=HOUR_MS)
    await_mirroring([redis])
    dropped = way.drop_reply(name)
    assert keeper.release(grant.token, keep_ms=HOUR_MS).was_held
    assert dropped.is_set()
    await_mirroring([redis])
    redis.client.flushall()
    await_quiet_period(granter, 0)
    assert_busy(granter, name)
