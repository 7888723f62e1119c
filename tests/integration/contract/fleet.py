"""The contract suite runs on every topology. The tests of each share a rig and three brokers."""

import pytest

from tests.support import RIGS, Broker

LEASE_MS = 4000
TOPOLOGIES = {
    topology: pytest.param(topology, marks=pytest.mark.xdist_group(topology)) for topology in RIGS
}


def only_on(*topologies):
    return pytest.mark.parametrize("topology", [TOPOLOGIES[topology] for topology in topologies])


# Redlock has no queue in Redis, and so no semaphores and no order across brokers.
with_queue = only_on("standalone", "sentinel", "cluster")


class Fleet:
    def __init__(self, topology, own):
        self.rig = own(RIGS[topology](failure_ms=None))
        self.brokers = [
            own(Broker(self.rig, lease=LEASE_MS / 1000, unix=unix, wait=None))
            for unix in (False, False, True)
        ]
        for broker in self.brokers:
            broker.wait_ready()
