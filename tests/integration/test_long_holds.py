"""Leases and keeps that outlast a quiet period survive a loss of data, unless they had ended."""

import time

import pytest

from tests.faults.network import DROP, REPLIES
from tests.faults.rigs import RIGS as NETWORKED
from tests.faults.rigs import names
from tests.integration.claims import SHARED, assert_busy, assert_free, semaphore
from tests.integration.losses import (
    HOUR_MS,
    await_mirroring,
    await_quiet_period,
    fences,
    quiet_periods,
)
from tests.support import RIGS, Broker, Proxy, Redis, RedlockRig, eventually, refused
from tests.support.management import Management
from tests.support.streams import take


def lose_everything(rig, *brokers):
    before = [quiet_periods(broker) for broker in brokers]
    for master in rig.masters():
        master.restart()
    for broker, count in zip(brokers, before, strict=True):
        await_quiet_period(broker, count + len(rig.masters()) - 1)


@pytest.mark.parametrize("topology", ["standalone", "cluster", "redlock"])
def test_they_survive_a_loss_after_the_broker_that_granted_them_has_gone(own, name, topology):
    rig = own(RIGS[topology](failure_ms=None))
    survivor = own(Broker(rig, lease=4))
    kinds = {"exclusive": {}, "shared": SHARED}
    if topology != "redlock":
        kinds["permits"] = semaphore(3, 2)
    with Broker(rig, lease=4) as doomed:
        grants = {
            kind: doomed.acquire(f"{name}:{kind}", lease_ms=HOUR_MS, label=kind, **fields)
            for kind, fields in kinds.items()
        }
        both = doomed.acquire(f"{name}:a", extra_names=[f"{name}:b"], lease_ms=HOUR_MS)
        with doomed.session() as session:
            job = session.acquire(f"{name}:job")
            job.expect("granted")
            job.release(keep_ms=HOUR_MS).expect("released")
    await_mirroring(rig.masters())

    lose_everything(rig, survivor)
    for kind, grant in grants.items():
        (holder,) = survivor.inspect(f"{name}:{kind}").holders
        assert (holder.fence, holder.label) == (grant.fence, kind)
        assert holder.expires_in_ms > HOUR_MS - 120_000
        assert_busy(survivor, f"{name}:{kind}")
    assert survivor.inspect(f"{name}:job").holders[0].kept
    assert_busy(survivor, f"{name}:job")
    survivor.acquire(f"{name}:shared", **SHARED)
    assert survivor.release(both.token).was_held
    assert_free(survivor, f"{name}:b")


def test_they_pass_from_broker_to_broker_through_one_loss_after_another(own, name):
    rig = own(RIGS["standalone"]())
    broker = own(Broker(rig))
    grant = broker.acquire(name, lease_ms=HOUR_MS)
    for _ in range(2):
        successor = own(Broker(rig))
        await_mirroring(rig.servers)
        broker.kill()
        broker = successor
        lose_everything(rig, broker)
        assert fences(broker, name) == [grant.fence]


@pytest.mark.parametrize("ender", ["stays", "leaves"])
@pytest.mark.parametrize("how", ["release", "force"])
def test_one_that_was_ended_through_another_broker_is_not_put_back(own, name, how, ender):
    rig = own(RIGS["standalone"]())
    granter, other = (own(Broker(rig, lease=4)) for _ in range(2))
    grant = granter.acquire(name, lease_ms=HOUR_MS)
    other.release(grant.token) if how == "release" else other.force_release(name)
    if ender == "leaves":
        other.kill()
        await_mirroring(rig.servers)
    lose_everything(rig, granter)
    assert_free(granter, name)


def test_releases_are_repeated_on_a_snapshot_from_before_them(claims, redis, broker, name):
    grant = broker.acquire(name, lease_ms=HOUR_MS)
    on_stream = claims.take(broker, f"{name}:stream", lease_ms=HOUR_MS)
    snapshot = redis.snapshot()
    assert broker.release(grant.token).was_held
    assert on_stream.release()
    redis.restart(snapshot)
    await_quiet_period(broker, 0)
    assert_free(broker, name)
    assert_free(broker, f"{name}:stream")


@pytest.mark.parametrize("keep_ms", [0, 8000])
def test_a_release_that_found_nothing_is_repeated_when_older_data_returns(
    own, redis, name, keep_ms
):
    with Broker(redis) as job:
        grant = job.acquire(name, lease_ms=HOUR_MS)
    snapshot = redis.snapshot()
    redis.restart()
    newcomer = own(Broker(redis))
    assert not newcomer.release(grant.token, keep_ms=keep_ms).was_held
    before = quiet_periods(newcomer)
    redis.restart(snapshot)
    await_quiet_period(newcomer, before)
    assert all(holder.kept for holder in newcomer.inspect(name).holders)
    assert newcomer.acquire(name, wait_ms=2 * keep_ms).fence > grant.fence


def test_stale_tokens_do_not_crowd_out_a_real_release(own, redis, name):
    broker = own(Broker(redis, lease=4))
    grant = broker.acquire(name, lease_ms=HOUR_MS)
    snapshot = redis.snapshot()
    assert broker.release(grant.token).was_held
    for part in range(17):
        first, *others = (f"{name}:{part}:{index}" for index in range(1000))
        token = broker.acquire(first, extra_names=others, lease_ms=4000).token
        broker.release(token)
        assert not broker.release(token).was_held
    redis.restart(snapshot)
    await_quiet_period(broker, 0)
    assert_free(broker, name)


@pytest.mark.parametrize("data", ["kept", "lost"])
@pytest.mark.parametrize(("lease_ms", "releases"), [(HOUR_MS, 1), (1500, 2)])
def test_a_repeated_release_spares_a_reentry_with_the_same_request_id(
    own, redis, name, lease_ms, releases, data
):
    granter, other = own(Broker(redis)), own(Broker(redis))
    outer = granter.acquire(name, lease_ms=HOUR_MS, reentry_key="me")
    step = {"reentry_key": "me", "request_id": "step"}
    first = granter.acquire(name, lease_ms=lease_ms, **step)
    for _ in range(releases):
        other.release(first.token)
    second = granter.acquire(name, lease_ms=HOUR_MS, **step)
    assert granter.release(outer.token).was_held
    await_mirroring([redis])
    granter.kill()
    redis.restart(redis.snapshot() if data == "kept" else None)
    await_quiet_period(other, 0)
    assert_busy(other, name)
    assert other.release(second.token).was_held


@pytest.mark.parametrize("how", ["release", "force"])
def test_the_last_hold_of_a_fence_is_not_spared(own, redis, name, how):
    granter, other = own(Broker(redis)), own(Broker(redis))
    fields = {"lease_ms": HOUR_MS, "reentry_key": "me", "request_id": "job"}
    grant = granter.acquire(name, **fields)
    await_mirroring([redis])
    snapshot = redis.snapshot()
    other.release(grant.token) if how == "release" else other.force_release(name)
    await_mirroring([redis])
    other.kill()
    redis.restart(snapshot)
    await_quiet_period(granter, 0)
    assert granter.acquire(name, **fields).fence > grant.fence


def test_a_hold_that_old_data_brings_back_is_not_entered_beside_a_later_one(own, name):
    rig = own(RIGS["redlock"]())
    with Broker(rig) as job:
        grant = job.acquire(name, lease_ms=HOUR_MS, reentry_key="me")
        snapshots = [server.snapshot() for server in rig.servers]
        job.release(grant.token)
        await_mirroring(rig.servers)
    broker = own(Broker(rig, lease=4))
    take(own(broker.greeted()), name)
    before = quiet_periods(broker)
    for server, snapshot in zip(rig.servers, snapshots, strict=True):
        server.restart(snapshot)
    await_quiet_period(broker, before + len(snapshots) - 1)
    assert_busy(broker, name, reentry_key="me")


def test_a_hold_stays_ended_when_its_keep_has_just_run_out(own, redis, name):
    broker = own(Broker(redis, lease=3))
    grant = broker.acquire(name, lease_ms=HOUR_MS)
    snapshot = redis.snapshot()
    broker.release(grant.token, keep_ms=3500)
    eventually(lambda: not redis.client.exists(name))
    redis.restart(snapshot)
    await_quiet_period(broker, 0)
    assert_free(broker, name)


@pytest.mark.parametrize("order", ["stale token last", "two ends at once"])
def test_the_fleet_hears_of_each_end_of_a_reused_request_id(own, name, order):
    rig = own(RIGS["standalone"]())
    granter, other = (own(Broker(rig, lease=4)) for _ in range(2))
    fields = {"lease_ms": HOUR_MS, "request_id": "nightly"}
    tokens = {
        key: [granter.acquire(key, **fields).token] for key in (f"{name}:{i}" for i in range(20))
    }
    if order == "stale token last":
        for key, (stale,) in tokens.items():
            granter.release(stale)
            tokens[key] = [granter.acquire(key, **fields).token, stale]
    await_mirroring(rig.servers)
    for key, (live, *stale) in tokens.items():
        assert other.release(live).was_held
        other.release(stale[0] if stale else other.acquire(key, **fields).token)
    await_mirroring(rig.servers)
    other.kill()
    lose_everything(rig, granter)
    assert granter.list(name) == []


def test_releases_that_a_failover_undid_are_repeated(own, name):
    rig = own(NETWORKED["sentinel"]())
    broker = own(Broker(rig, lease=3))
    master, replica = rig.servers
    grants = [broker.acquire(f"{name}:{index}", lease_ms=HOUR_MS) for index in range(150)]
    eventually(lambda: replica.client.exists(f"{name}:149"))
    rig.network.impair(DROP, names([replica]), names([master]), REPLIES)
    for grant in grants:
        assert broker.release(grant.token).was_held

    before = quiet_periods(broker)
    rig.fail_over(replica)
    await_quiet_period(broker, before)
    assert broker.list(name) == []


def test_a_full_index_is_logged_and_counted_and_the_granting_broker_still_restores(
    own, redis, name
):
    management = Management()
    broker = own(Broker(redis, management, lease=4))
    for part in range(11):
        first, *rest = (f"{name}:{part}:{index}" for index in range(1000))
        broker.acquire(first, extra_names=rest, lease_ms=HOUR_MS)
    broker.wait_for_log("index of long leases is full")
    eventually(lambda: management.metrics()["lockbroker_unmirrored_holds_total"] >= 1000)

    redis.restart()
    await_quiet_period(broker, 0)
    assert len(redis.client.keys(f"{name}:*")) == 11_000


@pytest.mark.parametrize("lease_ms", [0, HOUR_MS], ids=["renewed", "fixed"])
def test_a_redlock_node_that_missed_the_acquire_gets_the_hold(own, claims, name, lease_ms):
    rig = own(RedlockRig())
    first, second, third = rig.servers
    away = own(Proxy(third))
    nodes = [first.url, second.url, f"redis://{away.address}"]
    broker = own(Broker(rig, {"lockbroker.redlock.nodes": nodes}))
    other = own(Broker(rig))
    away.refuse()
    grant = broker.acquire(name, lease_ms=lease_ms) if lease_ms else claims.take(broker, name).grant
    assert not third.client.exists(name)

    away.heal()
    eventually(lambda: third.client.exists(name))
    first.kill()
    assert broker.renew(grant.token).valid_ms > 0
    with refused("ABORTED"):
        other.acquire(name, wait_ms=2 * 1000 * broker.lease)
    assert broker.release(grant.token).was_held
    eventually(lambda: not third.client.exists(name))


@pytest.mark.parametrize("topology", ["standalone", "redlock"])
@pytest.mark.parametrize("how", ["release", "force"])
def test_a_repeated_end_spares_a_later_hold_with_the_same_request_id(own, name, topology, how):
    rig = own(RIGS[topology]())
    broker = own(Broker(rig))
    first = broker.acquire(name, lease_ms=HOUR_MS, request_id="nightly")
    broker.release(first.token) if how == "release" else broker.force_release(name)
    second = broker.acquire(name, lease_ms=HOUR_MS, request_id="nightly")
    lose_everything(rig, broker)
    assert fences(broker, name) == [second.fence]


def test_a_broker_that_only_heard_of_a_release_repeats_it(own, redis, broker, name):
    with Broker(redis) as job:
        grant = job.acquire(name, lease_ms=HOUR_MS)
        await_mirroring([redis])
        snapshot = redis.snapshot()
        assert job.release(grant.token).was_held
    await_mirroring([redis])
    redis.restart(snapshot)
    await_quiet_period(broker, 0)
    assert_free(broker, name)


def test_one_that_was_deleted_by_hand_and_then_forced_is_not_put_back(redis, broker, name):
    with Broker(redis) as job:
        job.acquire(name, lease_ms=HOUR_MS)
    await_mirroring([redis])
    redis.client.delete(name)
    assert not broker.force_release(name).holders
    redis.restart()
    await_quiet_period(broker, 0)
    assert_free(broker, name)


def test_the_only_broker_that_remembers_one_still_restores_it_if_it_comes_late(own, redis, name):
    proxy = own(Proxy(redis))
    late = own(Broker(proxy))
    grant = late.acquire(name, lease_ms=HOUR_MS)
    proxy.refuse()
    redis.restart()
    newcomer = own(Broker(redis))
    proxy.heal()
    await_quiet_period(late, 0)
    assert fences(newcomer, name) == [grant.fence]


def test_the_holds_of_a_service_with_other_acl_rules_do_not_block_a_restore(own):
    services = ("orders", "billing")
    rules = {each: f"on >secret ~lockbroker:* ~{each}:* &* +@all" for each in services}
    redis = own(Redis(users=rules, opened=True))
    login = {"spring.data.redis.password": "secret"}
    for service in services:
        with Broker(redis, login, {"spring.data.redis.username": service}) as job:
            job.acquire(f"{service}:job", lease_ms=HOUR_MS)
    survivor = own(Broker(redis, login, {"spring.data.redis.username": "orders"}))
    await_mirroring([redis])
    redis.restart()
    await_quiet_period(survivor, 0)
    assert_busy(survivor, "orders:job")


def test_one_that_a_single_redlock_node_has_lost_is_not_taken_to_have_ended(own, name):
    rig = own(RedlockRig())
    broker = own(Broker(rig))
    grant = broker.acquire(name, lease_ms=HOUR_MS)
    await_mirroring(rig.servers)
    assert rig.servers[0].client.delete(name)
    eventually(lambda: rig.servers[0].client.exists(name))
    lose_everything(rig, broker)
    assert fences(broker, name) == [grant.fence]


def test_a_tombstone_lasts_through_a_second_quiet_period(own, redis, name):
    way = own(Proxy(redis))
    ender, away = own(Broker(redis, lease=4)), own(Broker(way, lease=4))
    grant = away.acquire(name, lease_ms=HOUR_MS)
    await_mirroring([redis])
    way.refuse()
    redis.client.flushall()
    eventually(lambda: redis.client.exists(name))
    assert ender.release(grant.token).was_held
    time.sleep(2)

    redis.client.delete("lockbroker:master")
    eventually(lambda: quiet_periods(ender) == 2)
    time.sleep(2)  # the first would be over now
    way.heal()
    ender.wait_ready()
    assert_free(ender, name)
