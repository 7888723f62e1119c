"""Redis forgets, by a restart or a failover, and nothing is granted twice."""

import time

import pytest
from redis import ResponseError

from tests.faults.network import DROP, REPLIES
from tests.faults.rigs import RIGS, ClusterRig, names, wait_for
from tests.faults.stage import start_broker
from tests.integration.claims import SHARED, Unary, assert_busy, assert_frees, semaphore
from tests.integration.losses import fences, sit_out_quiet_period
from tests.integration.redis_helpers import Load
from tests.support import (
    Broker,
    Proxy,
    Redis,
    RedlockRig,
    SentinelRig,
    StatusError,
    eventually,
    refused,
)

each_failover = pytest.mark.parametrize("topology", ["sentinel", "cluster"])


def start_brokers(own, rig, count, lease):
    brokers = [
        own(start_broker(rig, index, Broker, lease=lease, wait="listening"))
        for index in range(count)
    ]
    for broker in brokers:
        broker.wait_ready()
    return brokers


def name_master(rig, server):
    """Has the Sentinels fail over to `server`, without waiting for the last failover to settle."""
    sentinels = [sentinel.client for sentinel in rig.sentinels]
    eventually(lambda: sentinels[0].sentinel_failover(rig.master_name), ignoring=ResponseError)
    for sentinel in sentinels:
        eventually(lambda of=sentinel: of.sentinel_master(rig.master_name)["port"] == server.port)


def test_a_quiet_period_shows_everywhere_with_its_cause_and_end(own, claims, redis, name):
    broker = own(Broker(redis, lease=4))
    redis.restart()
    status = eventually(lambda: (status := broker.status()).opens_in_ms and status)
    assert not status.granting
    assert status.opens_in_ms <= 4100
    assert "restarted" in status.detail
    with refused("UNAVAILABLE", "quiet period", "restarted", "resumes in"):
        broker.acquire(name)
    with pytest.raises(StatusError) as refusal:
        own(broker.session()).acquire(name).expect("granted")
    assert 0 < refusal.value.opens_in_ms <= 4100
    eventually(lambda: not broker.is_serving())
    broker.wait_for_log("quiet period", "restarted", "resumes in")
    claims.take(broker, name, wait_ms=30_000)


def test_a_redis_that_is_new_to_the_brokers_is_waited_for_once(own):
    redis = own(Redis())
    started = time.monotonic()
    first = own(Broker(redis, lease=3))
    assert time.monotonic() - started >= 3
    assert "just started" in first.log
    assert "quiet period" not in own(Broker(redis, lease=3)).log


@pytest.mark.parametrize("comes_back", ["empty", "stale"])
def test_holds_survive_a_restart_with_their_fences(own, claims, redis, name, comes_back):
    broker, other = (own(Broker(redis, lease=4)) for _ in range(2))
    earlier = claims.take(other, name)
    snapshot = redis.snapshot() if comes_back == "stale" else None
    earlier.release()
    held = claims.take(broker, name)
    readers = [claims.take(each, f"{name}:shared", **SHARED) for each in (broker, other)]
    waiter = claims.queue(other, name)

    redis.restart(snapshot)
    sit_out_quiet_period(broker, other)
    for claim in (held, waiter, *readers):
        claim.events.expect_nothing()
    assert fences(other, name) == [held.grant.fence]
    assert fences(other, f"{name}:shared") == [reader.grant.fence for reader in readers]
    assert held.release()
    assert waiter.granted().grant.fence > held.grant.fence


def test_fences_rise_through_a_restart_though_they_had_run_ahead_of_the_clock(redis, broker, name):
    redis.client.set("lockbroker:1:fence", time.time_ns() // 1000 + 3_600_000_000)
    first = broker.acquire(name)
    broker.release(first.token)
    redis.restart()
    assert broker.acquire(name, wait_ms=30_000).fence > first.fence


def test_a_lease_extended_through_another_broker_survives_a_restart(redis, broker, other, name):
    grant = broker.acquire(name, lease_ms=1500)
    other.renew(grant.token, lease_ms=120_000)
    redis.restart()
    sit_out_quiet_period(broker, other)
    assert_busy(broker, name)
    assert fences(broker, name) == [grant.fence]


def test_permits_released_through_another_broker_displace_nobody(
    claims, redis, broker, other, name
):
    for _ in range(2):
        assert other.release(claims.take(broker, name, Unary, **semaphore(2)).grant.token).was_held
    holders = [claims.take(other, name, **semaphore(2)) for _ in range(2)]
    redis.restart()
    sit_out_quiet_period(broker, other)
    assert_busy(broker, name, **semaphore(2))
    for holder in holders:
        holder.events.expect_nothing()
        assert holder.release()


def test_two_restarts_within_a_lease_grant_nothing_twice(own, claims, redis, name):
    proxy = own(Proxy(redis))
    cut_off, other = own(Broker(proxy, lease=3)), own(Broker(redis, lease=3))
    held = claims.take(cut_off, name)
    waiter = claims.queue(other, name)
    proxy.refuse()
    for _ in range(2):
        redis.restart()
        eventually(lambda: redis.client.exists("lockbroker:master"))
    held.events.expect("lost")
    assert waiter.granted().events.arrived > held.events.arrived
    assert waiter.grant.fence > held.grant.fence


def test_a_restart_within_a_bare_redlock_majority_lets_nobody_in(own, claims, name):
    rig = own(RedlockRig())
    first, _, third = rig.servers
    unreachable = own(Proxy(third))
    unreachable.refuse()
    nodes = [server.url for server in rig.servers[:2]] + [f"redis://{unreachable.address}"]
    broker = own(Broker(rig, {"lockbroker.redlock.nodes": nodes}, lease=4))
    other = own(Broker(rig, lease=4))
    held = claims.take(broker, name)
    assert not third.client.exists(name)

    first.restart()
    waiter = claims.ask(other, name, wait_ms=-1)
    waiter.events.expect_nothing(1.5 * broker.lease)
    held.events.expect_nothing()
    assert held.release()
    assert waiter.granted().grant.fence > held.grant.fence


@each_failover
def test_a_hold_survives_a_short_failover_to_a_replica_that_never_had_it(
    own, claims, name, topology
):
    rig = own(RIGS[topology](failure_ms=None))
    broker, other = start_brokers(own, rig, 2, lease=4)
    (master,) = rig.owners(name)
    replica = rig.replica_of(master)
    rig.network.impair(DROP, names([replica]), names([master]), REPLIES)
    held = claims.take(broker, name)
    waiter = claims.queue(other, name)
    assert not replica.client.keys(name)

    if topology == "cluster":
        rig.fail_over(replica, "TAKEOVER")
    else:  # an election can take seconds; this is its outcome
        replica.client.replicaof("NO", "ONE")
        for sentinel in rig.sentinels:
            sentinel.client.sentinel_remove(rig.master_name)
        for sentinel in rig.sentinels:
            sentinel.client.sentinel_monitor(rig.master_name, "127.0.0.1", replica.port, 2)
    master.kill()
    known = time.monotonic()
    sit_out_quiet_period(broker, other)
    assert time.monotonic() - known < broker.lease + 2
    held.events.expect_nothing()
    waiter.events.expect_nothing()
    assert fences(other, name) == [held.grant.fence]
    assert held.release()
    assert waiter.granted().grant.fence > held.grant.fence


@each_failover
def test_calls_recover_on_a_new_master_that_has_no_scripts(own, name, topology):
    rig = own(RIGS[topology]())
    load = own(Load(start_brokers(own, rig, 2, lease=2), [name, f"{name}:2"]))
    load.await_progress()
    rig.settle()
    (master,) = rig.owners(name)
    replica = rig.replica_of(master)
    replica.client.script_flush()
    master.kill()
    wait_for(replica.is_master)
    load.await_progress()


@each_failover
def test_a_failover_and_back_grants_nothing_twice(own, claims, name, topology):
    rig = own(RIGS[topology]())
    broker, other = start_brokers(own, rig, 2, lease=3)
    (master,) = rig.owners(name)
    held = claims.take(broker, name)
    valid_until = held.events.arrived + held.grant.valid_ms / 1000
    waiter = claims.queue(other, name)
    broker.freeze()
    for server in (rig.replica_of(master), master):
        rig.settle()
        rig.fail_over(server)
    assert waiter.granted().events.arrived > valid_until
    broker.thaw()
    held.events.expect("lost")
    assert waiter.grant.fence > held.grant.fence
    waiter.close()
    assert_frees(broker, name)


def test_a_master_that_is_named_again_before_it_knew_it_was_replaced_is_quiet(own, name):
    rig = own(SentinelRig(failure_ms=None))
    master, replica = rig.servers
    witness = own(Broker(rig))
    with Broker(rig, lease=600, wait="listening") as newcomer:
        eventually(lambda: newcomer.status().granting)
    witness.freeze()

    # Sentinels take eight seconds to tell a replaced master so.
    for server in (replica, master):
        name_master(rig, server)
    newcomer = own(Broker(rig, lease=600, wait="listening"))
    newcomer.wait_for_log("using Redis at", master.address)
    with refused("UNAVAILABLE", "quiet period"):
        newcomer.acquire(name)
    witness.thaw()
    eventually(lambda: witness.status().opens_in_ms > 500_000)


def test_a_record_without_an_epoch_gains_one_and_no_quiet_period(own, name):
    rig = own(SentinelRig(failure_ms=None))
    (master,) = rig.masters()
    Broker(rig).close()
    assert master.client.hdel("lockbroker:master", "epoch") == 1
    assert_frees(own(Broker(rig, lease=600)), name)
    assert master.client.hget("lockbroker:master", "epoch") == "0"


def test_a_deposed_cluster_master_that_thaws_grants_nothing(own, claims, name):
    rig = own(ClusterRig())
    stale, current = start_brokers(own, rig, 2, lease=5)
    (master,) = rig.owners(name)
    replica = rig.replica_of(master)
    master.freeze()
    rig.isolate(master, stale)  # so that neither hears of the promotion
    wait_for(replica.is_master)
    held = claims.take(current, name, wait_ms=30_000)

    waiter = claims.ask(stale, name, wait_ms=-1)
    master.thaw()
    with refused("UNAVAILABLE"):
        stale.acquire(name)
    waiter.events.expect_nothing(stale.lease)
    rig.network.heal()
    stale.wait_ready()
    waiter.events.expect_nothing()
    assert held.release()
    assert waiter.granted().grant.fence > held.grant.fence


def test_a_master_cut_off_with_one_sentinel_stops_counting(own, claims, name):
    rig = own(RIGS["sentinel"]())
    stale, current = start_brokers(own, rig, 2, lease=2)
    (master,) = rig.masters()
    held = claims.take(stale, name)
    waiter = claims.queue(current, name)
    rig.isolate(master, rig.sentinels[0], stale)
    held.events.expect("lost")
    assert waiter.granted().events.arrived > held.events.arrived
    assert master.is_master()
    with refused("UNAVAILABLE", "Sentinels"):
        stale.acquire(f"{name}:other")
