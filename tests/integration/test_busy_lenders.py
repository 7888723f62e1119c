"""A sticky lock that is never idle, beside other callers and through ordinary upheavals."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis.crc import key_slot

import lockbroker
from tests.faults.rigs import ClusterRig
from tests.integration.claims import SHARED, semaphore
from tests.support import Broker, Closing, eventually
from tests.support.streams import take
from tests.support.waiting import PATIENCE

LEASE = 6


class Borrowers(Closing):
    """Three threads for each broker that take one name in turn, until closed or refused."""

    def __init__(self, brokers, name, mode="exclusive"):
        self._holds = []
        self._closed = False
        self._clients = [lockbroker.Client(broker.address, sticky=True) for broker in brokers]
        self._pool = ThreadPoolExecutor(3 * len(brokers))
        self._work = [self._pool.submit(self._cycle, c, name, mode) for c in 3 * self._clients]
        self.await_progress()

    def _cycle(self, client, name, mode):
        while not self._closed:
            with client.lock(name, mode=mode, wait=PATIENCE) as held:
                entered = time.monotonic()
                time.sleep(0.0005)
                self._holds.append((entered, time.monotonic(), held.fence))

    def await_progress(self):
        before = len(self._holds)
        eventually(lambda: len(self._holds) > before + 50)

    def assert_took_turns(self):
        self.close()
        for (_, left, fence), (entered, _, next_fence) in itertools.pairwise(sorted(self._holds)):
            assert left <= entered
            assert fence < next_fence

    def close(self):
        self._closed = True
        self._pool.shutdown()
        for client in self._clients:
            client.close()
        for work in self._work:
            work.result()


@pytest.mark.parametrize("mode", ["exclusive", "shared"])
def test_every_other_kind_of_caller_gets_in_and_nothing_is_left(own, redis, name, mode):
    brokers = [own(Broker(redis, lease=LEASE)) for _ in range(2)]
    borrowers = own(Borrowers(brokers, name, mode))
    session = own(brokers[0].greeted())
    for kind in {}, {"sticky": True}, SHARED, semaphore(2), {"extra_names": ["a", "z"]}:
        held = take(session, name, wait_ms=20_000, **kind)
        assert held.release().expect("released").was_held
        borrowers.await_progress()

    borrowers.close()
    eventually(lambda: not redis.client.exists(name), timeout=LEASE / 2)
    for broker in brokers:
        status = broker.status()
        assert (status.holds, status.waiters) == (0, 0)


def test_borrowers_notice_nothing_of_a_rolling_restart(own, redis, name):
    brokers = [
        own(Broker(redis, {"lockbroker.shutdown-grace": "100ms"}, lease=LEASE)) for _ in range(2)
    ]
    borrowers = own(Borrowers(brokers, name))
    for broker in brokers:
        broker.terminate()
        broker.wait()
        broker.start()
        eventually(lambda broker=broker: broker.status().streams)
        borrowers.await_progress()
    borrowers.assert_took_turns()


@pytest.mark.slow
def test_borrowers_notice_nothing_of_resharding(own):
    rig = own(ClusterRig(replicas=False, failure_ms=None))
    brokers = [own(Broker(rig, lease=3, wait="listening")) for _ in range(2)]
    source, target, _ = rig.servers
    name = next(name for name in map(str, itertools.count()) if rig.owners(name) == [source])
    borrowers = own(Borrowers(brokers, name))
    for one, another in (source, target), (target, source):
        rig.move_slots([key_slot(name.encode())], one, another, pause=0.2)
        rig.settle()
        borrowers.await_progress()
    borrowers.assert_took_turns()
