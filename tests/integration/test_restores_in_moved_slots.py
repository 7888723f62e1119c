"""A slot that changes masters waits for its long holds, and closes nothing else without need."""

import time

import pytest
from redis.crc import key_slot

from tests.integration.claims import assert_busy, assert_free
from tests.integration.losses import (
    HOUR_MS,
    INDEX,
    await_mirroring,
    await_quiet_period,
    quiet_periods,
)
from tests.integration.slow_links import (
    COUNT_ENTRIES,
    LEASE,
    SLOW_LINK,
    Tap,
    acquire_thousands,
    count_once_open,
)
from tests.support import DOWN, Broker, ClusterRig, eventually

pytestmark = pytest.mark.slow


class Move:
    """A Cluster, and the slot of `name`, which is to go from `source` to `target`."""

    def __init__(self, own, name):
        self.rig = own(ClusterRig(failure_ms=None))
        (self.indexer,) = self.rig.owners(INDEX)
        tags = (tag for tag in ("{a}", "{b}", "{c}") if self.indexer not in self.rig.owners(tag))
        self.name = next(tags) + name
        self.slot = key_slot(self.name.encode())
        (self.source,) = self.rig.owners(self.name)
        (self.target,) = (s for s in self.rig.servers if s not in (self.indexer, self.source))
        self.ways = {server: own(Tap(server)) for server in self.rig.servers}

    def announce_ways(self):
        for server, way in self.ways.items():
            server.client.config_set("cluster-announce-port", way.port)

    def leave_to_slow_mirror(self, own, thousands):
        self.announce_ways()
        addresses = [way.address for way in self.ways.values()]
        eventually(
            lambda: all(a in self.rig.command(s, "NODES") for a in addresses for s in self.ways)
        )
        cluster = {"spring.data.redis.cluster.nodes": addresses}
        with Broker(cluster, lease=LEASE) as granter:
            assert_free(granter, self.name)
            snapshot = self.source.snapshot()
            acquire_thousands(granter, self.name, thousands)
            eventually(
                lambda: self.indexer.client.eval(COUNT_ENTRIES, 1, INDEX) == 1000 * thousands
            )
        tap = self.ways[self.indexer]
        tap.replies = b""
        slow = own(Broker(cluster, lease=LEASE))
        tap.await_thousands(self.name, thousands)
        for way in self.ways.values():
            way.delay(SLOW_LINK, DOWN)
        return slow, snapshot

    def force(self):
        target = self.target
        self.rig.command(target, "SETSLOT", self.slot, "NODE", self.rig.command(target, "MYID"))
        self.rig.command(target, "BUMPEPOCH")

    def migrate(self):
        self.rig.move_slots([self.slot], self.source, self.target)


def test_one_that_is_forced_over_waits_for_a_slow_broker(own, name):
    move = Move(own, name)
    slow, _ = move.leave_to_slow_mirror(own, 5)
    move.force()
    assert count_once_open(slow, move.target, move.name) == 5000


def test_one_that_is_forced_over_closes_its_new_master_however_fast_the_restores(own, name):
    """A mirror cannot know how long ago the other brokers saw the move."""
    move = Move(own, name)
    with Broker(move.rig, lease=LEASE) as granter:
        granter.acquire(move.name, lease_ms=HOUR_MS)
        await_mirroring([move.indexer])
        mirror = own(Broker(move.rig, lease=LEASE))
        await_mirroring([move.indexer])
    before = quiet_periods(mirror)
    move.force()
    await_quiet_period(mirror, before)
    assert_busy(mirror, move.name)


def test_one_that_moves_in_a_quiet_period_waits_for_a_slow_broker(own, name):
    move = Move(own, name)
    slow, snapshot = move.leave_to_slow_mirror(own, 6)
    move.source.restart(snapshot)
    move.announce_ways()
    eventually(lambda: quiet_periods(slow))
    move.migrate()
    assert count_once_open(slow, move.target, move.name) == 6000


def test_one_whose_holds_were_restored_long_ago_does_not_close_its_new_master(own, name):
    move = Move(own, name)
    broker = own(Broker(move.rig, lease=LEASE))
    broker.acquire(move.name, lease_ms=HOUR_MS)
    await_mirroring([move.indexer])
    at_start = quiet_periods(broker)
    move.source.client.flushall()
    await_quiet_period(broker, at_start)
    before = quiet_periods(broker)
    move.migrate()
    time.sleep(1.5 * LEASE)
    assert move.target.client.exists(move.name)
    assert quiet_periods(broker) == before
