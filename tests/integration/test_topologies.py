"""What is particular to Sentinel, Cluster and Redlock, short of losing data."""

import itertools
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from redis.crc import key_slot

from tests.faults.clocks import SkewableBroker
from tests.faults.rigs import ClusterRig as NetworkedCluster
from tests.integration.claims import Unary, assert_busy, assert_free, assert_frees
from tests.integration.redis_helpers import Load, calls, connections
from tests.support import (
    Broker,
    ClusterRig,
    Redis,
    RedlockRig,
    SentinelRig,
    eventually,
    refused,
)

REDIS = "spring.data.redis."
on_shared_cluster = pytest.mark.xdist_group("shared-cluster")


@pytest.fixture(scope="module")
def cluster(own_for_module):
    rig = own_for_module(ClusterRig(failure_ms=None))
    return rig, *(own_for_module(Broker(rig, lease=3)) for _ in range(2))


def name_on_each_master(rig, name):
    found = {}
    for candidate in (f"{name}:{index}" for index in itertools.count()):
        found.setdefault(rig.owners(candidate)[0], candidate)
        if len(found) == 3:
            return list(found.values())


def test_one_sentinel_leads_to_the_rest_and_a_majority_is_needed(own, claims, name):
    rig = own(SentinelRig(failure_ms=None))
    first, second, _ = rig.sentinels
    two_names = [first.address, f"localhost:{first.port}"]
    broker = own(Broker(rig, {REDIS + "sentinel.nodes": two_names}))
    held = claims.take(broker, name)

    first.freeze()
    held.events.expect_nothing(1.5 * broker.lease)
    first.thaw()
    for sentinel in rig.sentinels[1:]:
        sentinel.kill()
    held.events.expect("lost")
    with refused("UNAVAILABLE", "2 of the 3 Sentinels", second.address):
        broker.acquire(name)
    second.start()
    assert_frees(broker, name)

    lost = own(Broker(rig, {REDIS + "sentinel.master": "misspelt"}, wait="listening"))
    eventually(lambda: "knows no master of that name" in lost.status().detail)


def test_a_server_that_is_no_cluster_is_named_as_such(own, redis):
    broker = own(Broker({REDIS + "cluster.nodes": [redis.address]}, wait="listening"))
    eventually(lambda: "cluster support disabled" in broker.status().detail)


def test_a_cluster_of_one_node_that_announces_a_host_name(own, name):
    redis = own(Redis("cluster-enabled yes"))
    ClusterRig.command(redis, "ADDSLOTSRANGE", 0, 16383)
    broker = own(Broker({REDIS + "cluster.nodes": [redis.address]}))
    assert_frees(broker, name)
    redis.client.config_set("cluster-announce-hostname", "localhost")
    broker.wait_for_log(f"names localhost:{redis.port}")
    assert_frees(broker, name)


@on_shared_cluster
def test_one_live_seed_is_enough_and_polls_stay_within_max_active(own, cluster, name):
    rig, *_ = cluster
    settings = {
        REDIS + "cluster.nodes": [own(Redis(start=False)).address, rig.servers[1].address],
        REDIS + "lettuce.pool.max-active": 2,
        REDIS + "client-name": "frugal",
    }
    broker = own(Broker(settings, lease=3))
    for each in name_on_each_master(rig, name):
        assert_free(broker, each)
    assert all(1 <= len(connections(server, "frugal")) <= 2 for server in rig.servers)


@on_shared_cluster
def test_only_a_hand_off_is_broadcast_and_it_wakes_across_nodes(claims, cluster, name):
    rig, broker, other = cluster
    names = name_on_each_master(rig, name)

    def broadcasts():
        return sum(calls(server, "publish") for server in rig.servers)

    before = broadcasts()
    for each in names:
        assert_free(broker, each)
    assert broadcasts() == before

    for each in names:
        held = claims.take(broker, each)
        waiter = claims.queue(other, each)
        held.release()
        waiter.granted()
    assert broadcasts() > before
    channels = [channel for server in rig.servers for channel in server.client.pubsub_channels()]
    assert len(channels) == len(set(channels)) >= 2  # each broker listens on exactly one master


@on_shared_cluster
def test_names_on_different_masters_are_taken_in_opposite_orders(cluster, name):
    rig, *brokers = cluster
    names = name_on_each_master(rig, name)

    def repeat(broker, order):
        for round in range(20):
            with broker.hold(order[0], extra_names=order[1:], wait_ms=-1, lease_ms=120_000) as call:
                if round % 2:  # the others are cancelled wherever they have got to
                    call.expect("granted")
                else:
                    time.sleep(round / 10_000)

    with ThreadPoolExecutor() as threads:
        list(threads.map(repeat, brokers, (names, names[::-1])))
    eventually(lambda: not rig.keys(name))


def test_resharding_under_load_loses_no_hold_and_fails_no_waiter(own, claims, name):
    rig = own(NetworkedCluster(replicas=False, failure_ms=None))
    # On a busy machine a move takes seconds, and a Watch waits out a fault for only a lease.
    broker, other = (own(Broker(rig, lease=6)) for _ in range(2))
    source, target, _ = rig.servers
    tags = (f"{{{index}}}" for index in itertools.count())
    tags = list(itertools.islice((tag for tag in tags if rig.owners(tag) == [source]), 3))
    held = [claims.take(broker, f"{tag}held") for tag in tags]
    waiters = [claims.queue(other, f"{tag}held") for tag in tags]
    watch = own(other.watch(f"{tags[0]}watched"))
    watch.next()
    load = own(Load([broker, other], [f"{tag}busy" for tag in tags]))
    quiet_periods = broker.log.count("quiet period:")

    slots = [0, *(key_slot(tag.encode()) for tag in tags)]  # the master's record is in slot 0
    for one, another in ((source, target), (target, source)):
        load.await_progress()
        rig.move_slots(slots, one, another, pause=0.2)
        rig.settle()
        eventually(lambda another=another: another.client.pubsub_shardchannels("*watched"))
    load.await_progress()

    claims.take(broker, f"{tags[0]}watched")
    eventually(lambda: watch.next().holders)
    for holder, waiter in zip(held, waiters, strict=True):
        holder.events.expect_nothing()
        waiter.events.expect_nothing()
        assert holder.release()
        assert waiter.granted().grant.fence > holder.grant.fence
    assert broker.log.count("quiet period:") == quiet_periods


def test_a_master_can_join_and_leave_under_a_hold(own, claims, name):
    rig = own(NetworkedCluster(replicas=False, failure_ms=None))
    slot = key_slot(name.encode())
    (home,) = rig.owners(name)
    newcomer = rig.add_master()
    broker, other = (own(Broker(rig, lease=4)) for _ in range(2))
    held = claims.take(broker, name)
    waiter = claims.queue(other, name)

    rig.move_slots([slot], home, newcomer)
    broker.wait_for_log("using Redis", newcomer.address)
    held.events.expect_nothing(broker.lease)
    rig.move_slots([slot], newcomer, home)
    eventually(lambda: not connections(newcomer))
    held.events.expect("renewed")
    assert held.release()
    assert waiter.granted().grant.fence > held.grant.fence


def test_a_frozen_redlock_node_is_not_waited_for(own, name):
    rig = own(RedlockRig())
    broker = own(Broker(rig, {REDIS + "timeout": "60s"}, lease=600))
    rig.servers[1].freeze()
    with broker.session(timeout=30) as session:  # all of it, in less than one timeout
        for _ in range(100):
            command = session.acquire(name)
            command.expect("granted")
            assert command.release().expect("released").was_held


def test_brokers_whose_clocks_are_ten_minutes_apart_agree(own, claims, redis, name):
    ahead, behind = (own(SkewableBroker(redis)) for _ in range(2))
    held = claims.take(behind, name)
    ahead.skew(300)
    behind.skew(-300)
    waiter = claims.queue(ahead, name)
    held.events.expect_nothing(1.5 * behind.lease)
    assert_busy(ahead, name)
    assert held.release()
    assert waiter.granted().grant.fence > held.grant.fence

    fixed = claims.take(ahead, f"{name}:fixed", Unary, lease_ms=1000)
    assert 0 < redis.client.pttl(f"{name}:fixed") <= 1000
    assert claims.take(behind, f"{name}:fixed", wait_ms=30_000).grant.fence > fixed.grant.fence

    def clock(broker):
        claims.take(broker, broker.id)
        broker.force_release(broker.id, reason="stamp")
        return datetime.fromisoformat(
            re.search(r"\d{4}-\d\d-\d\d.[\d:]{8}", broker.wait_for_log("stamp"))[0]
        )

    assert (clock(ahead) - clock(behind)).total_seconds() > 500
