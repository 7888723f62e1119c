"""Whichever broker meets a loss of data first, and however it comes, nothing is granted twice."""

import time

import pytest
from redis.crc import key_slot

from tests.faults.clocks import SkewableRedis
from tests.faults.rigs import ClusterRig as NetworkedCluster
from tests.faults.rigs import OneShardRig
from tests.integration.claims import FOREVER, Unary, assert_busy, assert_free, assert_frees
from tests.integration.facade import Facade
from tests.integration.losses import (
    HOUR_MS,
    assert_kept,
    assert_lost_first,
    await_quiet_period,
    fences,
    master_and_replica,
    promote_once_synced,
    quiet_periods,
)
from tests.support import (
    HOST,
    RIGS,
    Broker,
    ClusterRig,
    Proxy,
    Redis,
    Switchboard,
    eventually,
    refused,
    throughout,
)


@pytest.mark.parametrize("topology", RIGS)
def test_a_flush_is_seen_by_the_first_batch_of_every_broker(own, claims, name, topology):
    rig = own(RIGS[topology](failure_ms=None))
    holder, other = (own(Broker(rig, lease=4)) for _ in range(2))
    held = claims.take(holder, name)
    for master in rig.masters():
        master.client.flushall()
    for broker, wanted in ((other, f"{name}:other"), (holder, name)):
        with refused("UNAVAILABLE", "quiet period"):
            broker.acquire(wanted)
    assert_kept(claims, held, other, name)


def test_a_redis_that_has_long_been_up_but_has_no_record_is_not_trusted(own, claims, redis, name):
    empty = own(Redis())
    address = own(Proxy(redis))
    old = own(Broker(address))
    held = claims.take(old, name)
    eventually(lambda: empty.client.info()["uptime_in_seconds"] > old.lease + 1)

    address.target = empty
    redis.kill()
    newcomer = own(Broker(address, wait="listening"))
    newcomer.wait_for_log("quiet period")
    assert_kept(claims, held, newcomer, name)


@pytest.mark.parametrize("hidden", [(), ("master_replid", "master_replid2")], ids=["all", "few"])
def test_a_proxy_that_keeps_connections_through_a_failover_hides_nothing(own, claims, name, hidden):
    master, replica = master_and_replica(own)
    switchboard = own(Switchboard(master))
    address = own(Facade(switchboard, hides=hidden))
    holder, other = (own(Broker(address, lease=4)) for _ in range(2))
    assert_free(other, f"{name}:other")
    promote_once_synced(master, replica)
    held = claims.take(holder, name)

    switchboard.target = replica
    with refused("UNAVAILABLE"):
        other.acquire(name)
    assert_kept(claims, held, other, name)
    assert replica.client.exists(name)


def test_a_counter_that_goes_back_closes_the_master_for_all(own, claims, redis, name):
    holder, other = (own(Broker(redis, lease=4)) for _ in range(2))
    held = claims.take(holder, name)
    with redis.client.pipeline() as at_once:
        at_once.delete(name).set("lockbroker:1:fence", held.grant.fence - 1).execute()
    other.wait_for_log("quiet period", "gone back")
    assert_kept(claims, held, other, name)


def test_older_data_under_a_running_server_is_a_loss_even_to_an_idle_broker(own, claims, name):
    redis = own(Redis("enable-debug-command yes", opened=True))
    holder, other = (own(Broker(redis, lease=4)) for _ in range(2))
    redis.client.save()
    beat = int(redis.client.hget("lockbroker:master", "beat"))
    held = claims.take(holder, name)
    eventually(lambda: int(redis.client.hget("lockbroker:master", "beat")) > beat + 2000)

    redis.client.execute_command("DEBUG", "RELOAD", "NOSAVE")
    with refused("UNAVAILABLE", "quiet period"):
        other.acquire(name)
    assert_kept(claims, held, other, name)


def test_an_address_that_moves_to_a_redis_with_a_sound_record_is_a_loss(own, claims, redis, name):
    elsewhere = own(Redis(opened=True))
    resident = own(Broker(elsewhere, lease=4))
    address = own(Proxy(redis))
    held = claims.take(own(Broker(address, lease=4)), name)
    address.target = elsewhere
    address.cut()
    resident.wait_for_log("quiet period")
    assert_kept(claims, held, resident, name)


def test_a_slot_that_is_forced_over_without_its_keys_is_a_loss(own, claims, name):
    rig = own(ClusterRig(failure_ms=None))
    holder, other = (own(Broker(rig, lease=4)) for _ in range(2))
    held = claims.take(holder, name)
    (source,) = rig.owners(name)
    target = next(server for server in rig.servers if server is not source)
    rig.command(target, "BUMPEPOCH")
    rig.command(target, "SETSLOT", key_slot(name.encode()), "NODE", rig.command(target, "MYID"))
    eventually(lambda: not source.client.keys(name))
    assert_kept(claims, held, other, name)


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


def test_a_promoted_replica_takes_over_from_a_master_that_stays_alive(own, claims, name):
    master, replica = master_and_replica(own)
    address = own(Proxy(master))
    old = own(Broker(address, lease=4))
    promote_once_synced(master, replica)
    held = claims.take(old, name)

    address.target = replica
    assert_kept(claims, held, own(Broker(address, lease=4, wait="listening")), name)
    assert master.client.hexists("lockbroker:master", "deposed_at")


def test_trust_in_a_master_lapses_when_no_new_connection_reaches_it(own, claims, name):
    master, replica = master_and_replica(own)
    address = own(Proxy(master))
    old = own(Broker(address))
    promote_once_synced(master, replica)
    held = claims.take(old, name)

    address.target = own(Redis(start=False))
    newcomer = own(Broker(replica, wait="listening"))
    assert_lost_first(held, claims.ask(newcomer, name, wait_ms=FOREVER))
    with refused("UNAVAILABLE", "no new connection"):
        old.acquire(f"{name}:other")


def test_an_address_that_goes_straight_back_finds_its_old_master_closed(own, claims, name):
    master, replica = master_and_replica(own)
    address = own(Proxy(master))
    broker = own(Broker(address))
    promote_once_synced(master, replica)
    address.target = replica
    held = claims.take(broker, name, wait_ms=30_000)
    eventually(lambda: replica.client.exists(name))

    broker.freeze()
    address.target = master
    valid_until = time.monotonic() + 0.9 * broker.lease
    waiter = claims.take(own(Broker(address, wait="listening")), name, wait_ms=30_000)
    assert waiter.events.arrived > valid_until
    assert waiter.grant.fence > held.grant.fence


def test_the_only_shard_of_a_cluster_is_taken_over_with_its_bus_cut(own, claims, name):
    rig = own(OneShardRig(failure_ms=None))
    master, replica = rig.servers
    old = own(Broker(rig, {"spring.data.redis.cluster.nodes": [master.address]}, lease=4))
    rig.cut_between(master, replica)
    held = claims.take(old, name)

    rig.fail_over(replica, "TAKEOVER")
    seed = {"spring.data.redis.cluster.nodes": [replica.address]}
    assert_kept(claims, held, own(Broker(rig, seed, lease=4, wait="listening")), name)
    assert master.is_master()


def test_a_fleet_shares_its_new_connections_and_makes_few_when_idle(own, claims, redis, name):
    brokers = [own(Broker(redis, lease=4)) for _ in range(5)]

    def connections_in(seconds):
        before = redis.client.info("stats")["total_connections_received"]
        started = time.monotonic()
        time.sleep(seconds)
        made = redis.client.info("stats")["total_connections_received"] - before
        return made * seconds / (time.monotonic() - started)

    connections_in(1)  # pools may still be growing
    assert connections_in(3) < len(brokers)
    held = [claims.take(broker, f"{name}:{broker.id}") for broker in brokers]
    connections_in(1)
    assert 0 < connections_in(2) < 2 * 10  # one broker makes 10
    for claim in held:
        claim.events.expect_nothing()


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


def fail_over_in_step(own, topology):
    """Returns the brokers' source, and a function that fails over the master of a name."""
    if topology == "cluster":
        rig = own(ClusterRig(replicas=True, failure_ms=None))

        def fail_over(name):
            (master,) = rig.owners(name)
            replica = rig.servers[(rig.servers.index(master) + 3) % 6]
            rig.command(replica, "FAILOVER")
            eventually(replica.is_master)

        return rig, fail_over

    master, replica = master_and_replica(own)
    address = own(Proxy(master))

    def fail_over(_):
        master.client.execute_command("FAILOVER", "TO", HOST, replica.port)
        eventually(replica.is_master)
        address.target = replica

    return address, fail_over


@pytest.mark.parametrize("topology", ["standalone", "cluster"])
def test_a_failover_that_lost_nothing_does_not_wait_out_its_quiet_period(
    own, claims, name, topology
):
    source, fail_over = fail_over_in_step(own, topology)
    broker = own(Broker(source, lease=4))
    # Its lease makes a whole quiet period longer than any wait here.
    other = own(Broker(source, lease=120))
    held = claims.take(broker, name)
    fail_over(name)
    for each in (broker, other):
        assert_frees(each, f"{{{name}}}:other")
    assert_busy(other, name)
    held.events.expect_nothing()


def test_a_quiet_period_carries_over_a_failover_that_lost_nothing(own, name):
    address, fail_over = fail_over_in_step(own, "standalone")
    master = address.target
    broker = own(Broker(address, lease=120))
    master.client.flushall()
    eventually(lambda: broker.status().opens_in_ms)
    fail_over(name)
    eventually(lambda: address.target.client.hget("lockbroker:master", "proven"))
    with refused("UNAVAILABLE", "quiet period"):
        broker.acquire(name)


def test_a_failover_that_lost_a_write_is_not_taken_for_one_that_did_not(own, claims, name):
    master, replica = master_and_replica(own)
    address = own(Proxy(master))
    broker = own(Broker(address, lease=4))
    promote_once_synced(master, replica)
    held = claims.take(broker, name)
    broker.freeze()
    master.client.replicaof(HOST, replica.port)
    master.wait_until(master.is_synced_replica)
    address.target = replica
    other = own(Broker(address, lease=4, wait="listening"))
    waiter = claims.take(other, name, wait_ms=30_000)
    assert waiter.events.arrived > held.events.arrived + held.grant.valid_ms / 1000
    assert not replica.client.hget("lockbroker:master", "proven")


def test_a_proxy_that_refuses_scripts_across_slots_is_explained(own):
    redis = own(Redis("cluster-enabled yes"))
    ClusterRig.command(redis, "ADDSLOTSRANGE", 0, 16383)
    broker = own(Broker(own(Facade(redis, hides=["cluster_enabled"])), wait="listening"))
    eventually(lambda: "sharded database behind a proxy" in broker.status().detail)
    with refused("FAILED_PRECONDITION", "one shard"):
        broker.acquire("any")


def test_a_cluster_of_one_shard_outlives_its_only_seed(own, claims, name):
    rig = own(OneShardRig(failure_ms=None))
    master, replica = rig.servers
    broker = own(Broker(rig, {"spring.data.redis.cluster.nodes": [master.address]}, lease=4))
    held = claims.take(broker, name)
    master.kill()
    rig.fail_over(replica, "TAKEOVER")
    assert_kept(claims, held, broker, name)


def test_a_deposed_master_does_not_grant_what_has_been_restored_on_its_successor(own, claims, name):
    master, replica = master_and_replica(own)
    moving, stuck = own(Proxy(master)), own(Proxy(master))
    holder, stranded = (own(Broker(address, lease=None)) for address in (moving, stuck))
    promote_once_synced(master, replica)
    held = claims.take(holder, name, lease_ms=3000)
    waiter = claims.queue(stranded, name)

    stuck.target = own(Redis(start=False))
    moving.target = replica
    moving.cut()
    eventually(lambda: replica.client.exists(name))
    waiter.events.expect_nothing(5)
    held.events.expect_nothing()


def test_an_idle_broker_grants_though_a_new_connection_is_slow(own, redis, name):
    slow = own(Proxy(redis))
    broker = own(Broker(slow, lease=4))
    slow.delay(0.25)
    time.sleep(1)  # its evidence grows old
    assert_frees(broker, name)


def test_resharding_leaves_no_record_behind_and_closes_no_master_that_could_evict(own):
    options = ("maxmemory 100mb", "maxmemory-policy allkeys-lru")
    rig = own(NetworkedCluster(*options, replicas=False, failure_ms=None))
    broker = own(Broker(rig, lease=1))
    source, target, _ = rig.servers
    before = quiet_periods(broker)
    for slot in range(3):
        rig.move_slots([slot], source, target)
        eventually(lambda: len(source.client.keys("lockbroker:master*")) == 1)
    eventually(lambda: len(rig.keys("lockbroker:master")) == 3)
    assert quiet_periods(broker) == before
