"""Helpers for the tests in which Redis loses data."""

import time

from tests.integration.claims import FOREVER, assert_busy
from tests.support import HOST, Redis, eventually

SYNC_AT_ONCE = "repl-diskless-sync-delay 0"
HOUR_MS = 3_600_000
INDEX = "lockbroker:1:{index}"


def sit_out_quiet_period(*brokers):
    eventually(lambda: any(broker.status().opens_in_ms for broker in brokers))
    for broker in brokers:
        broker.wait_ready()


def quiet_periods(broker):
    return broker.log.count("granting resumes in")


def await_quiet_period(broker, before):
    """Waits until `broker` has had more than `before` quiet periods, and grants again."""
    eventually(lambda: quiet_periods(broker) > before)
    broker.wait_ready()


def await_mirroring(servers):
    """Waits until the indexes on `servers` have published their changes, and a moment more."""
    for server in servers:
        eventually(lambda server=server: not server.client.keys(f"{INDEX}:unpublished"))
    time.sleep(0.5)


def fences(broker, name):
    return sorted(holder.fence for holder in broker.inspect(name).holders)


def master_and_replica(own, kind=Redis):
    master = own(kind(SYNC_AT_ONCE, opened=True))
    replica = own(kind(SYNC_AT_ONCE, f"replicaof {HOST} {master.port}"))
    replica.wait_until(replica.is_synced_replica)
    return master, replica


def promote_once_synced(master, replica):
    """From here on the replica misses what is written to the master, which stays alive."""
    master.client.set("sync", time.time())
    eventually(lambda: replica.client.get("sync") == master.client.get("sync"))
    replica.client.replicaof("NO", "ONE")


def assert_kept(claims, held, other, name):
    """Asserts that `held` goes on through a quiet period, and then passes to `other`."""
    waiter = claims.ask(other, name, wait_ms=FOREVER)
    waiter.events.expect_nothing(1.2 * other.lease)
    other.wait_ready()
    assert_busy(other, name)
    held.events.expect_nothing()
    waiter.events.expect_nothing()
    assert held.release()
    assert waiter.granted().grant.fence > held.grant.fence


def assert_lost_first(held, waiter):
    held.events.expect("lost")
    assert waiter.granted().events.arrived > held.events.arrived
    assert waiter.grant.fence > held.grant.fence
