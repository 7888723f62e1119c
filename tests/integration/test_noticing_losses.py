"""Whichever broker meets a loss of data first, and however it comes, nothing is granted twice."""

import pytest
from redis.crc import key_slot

from tests.faults.rigs import ClusterRig as NetworkedCluster
from tests.integration.claims import assert_free
from tests.integration.facade import Facade
from tests.integration.losses import (
    assert_kept,
    master_and_replica,
    promote_once_synced,
    quiet_periods,
)
from tests.support import (
    RIGS,
    Broker,
    ClusterRig,
    Proxy,
    Redis,
    Switchboard,
    eventually,
    refused,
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


def test_a_proxy_that_refuses_scripts_across_slots_is_explained(own):
    redis = own(Redis("cluster-enabled yes"))
    ClusterRig.command(redis, "ADDSLOTSRANGE", 0, 16383)
    broker = own(Broker(own(Facade(redis, hides=["cluster_enabled"])), wait="listening"))
    eventually(lambda: "sharded database behind a proxy" in broker.status().detail)
    with refused("FAILED_PRECONDITION", "one shard"):
        broker.acquire("any")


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
