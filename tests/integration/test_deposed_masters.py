"""A master that has been replaced may stay alive, and is trusted only on fresh evidence."""

import time

from tests.faults.rigs import OneShardRig
from tests.integration.claims import FOREVER, assert_frees
from tests.integration.losses import (
    assert_kept,
    assert_lost_first,
    master_and_replica,
    promote_once_synced,
)
from tests.support import (
    Broker,
    Proxy,
    Redis,
    eventually,
    refused,
)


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
