"""A failover that is proven to have lost nothing needs no quiet period."""

import pytest

from tests.integration.claims import assert_busy, assert_frees
from tests.integration.losses import (
    master_and_replica,
    promote_once_synced,
)
from tests.support import (
    HOST,
    Broker,
    ClusterRig,
    Proxy,
    eventually,
    refused,
)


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
    Broker(source).close()  # to sit out a new Cluster's quiet period
    # Their lease makes a whole quiet period longer than any wait here.
    broker, other = (own(Broker(source, lease=120)) for _ in range(2))
    held = claims.take(broker, name)
    fail_over(name)
    for each in (broker, other):
        assert_frees(each, f"{{{name}}}:other")
    assert_busy(other, name)
    held.events.expect_nothing()


def test_nor_does_a_broker_whose_last_check_of_the_old_master_failed(own, name):
    cluster, fail_over = fail_over_in_step(own, "cluster")
    Broker(cluster).close()  # to sit out a new Cluster's quiet period
    broker = own(Broker(cluster, lease=120))
    (master,) = cluster.owners(name)
    master.client.execute_command("ACL", "SETUSER", "default", "-@scripting")
    broker.wait_for_log("not granting")
    broker.freeze()
    fail_over(name)
    eventually(cluster.is_settled)
    (successor,) = cluster.owners(name)
    # So that a check is under way when the broker hears of the successor.
    master.freeze()
    broker.thaw()
    broker.wait_for_log(f"names {successor.address} as a master")
    master.thaw()
    assert_frees(broker, name)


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
