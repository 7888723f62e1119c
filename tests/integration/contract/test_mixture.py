"""Every feature at once, at random, while the brokers' connections to Redis are being cut."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from tests.integration.claims import (
    EXCLUSIVE,
    FOREVER,
    LONG_LEASE_MS,
    SHARED,
    Hold,
    InSession,
    semaphore,
)
from tests.support import StatusError, eventually, pb

CAPACITY = 3


class Tenure(NamedTuple):
    """A span in which a worker was entitled to rely on one lock."""

    name: str
    start: float
    end: float
    fence: int
    mode: int
    permits: int


class Worker:
    def __init__(self, seed, brokers, names, modes):
        self.chance = random.Random(seed)
        self.brokers = brokers
        self.names = names
        self.modes = modes
        self.tenures = []
        self.impatient = False  # whether it is giving up its present wait on purpose

    def run(self, until):
        while time.monotonic() < until:
            try:
                self.chance.choice([self.lock, self.lock, self.lock, self.load])()
            except StatusError as error:
                assert error.code().name in ("ABORTED", "UNAVAILABLE"), error
            except TimeoutError:
                assert self.impatient, "a caller was never served"

    def patience(self):
        self.impatient = self.chance.random() < 0.25
        return self.chance.uniform(0, 0.003) if self.impatient else 30

    def lock(self):
        chance = self.chance
        first, *rest = chance.sample(self.names, chance.choice([1, 1, 2, 3]))
        fields = {
            "extra_names": rest,
            "wait_ms": chance.choice([0, 5, FOREVER, FOREVER]),
            "lease_ms": LONG_LEASE_MS,
            "label": chance.choice(["", "label"]),
            "reentry_key": chance.choice(["", str(chance.random())]),
            "request_id": chance.choice(["", str(chance.random())]),
            **chance.choice(self.modes),
        }
        sent = time.monotonic()
        with chance.choice([Hold, InSession])(
            chance.choice(self.brokers), first, **fields
        ) as claim:
            grant = claim.grant = claim.events.expect("granted", self.patience())
            start = claim.events.arrived
            time.sleep(chance.uniform(0, 0.004))
            end = min(time.monotonic(), sent + (grant.waited_ms + grant.valid_ms) / 1000)
            for name, fence in {first: grant.fence, **grant.extra_fences}.items():
                self.tenures.append(
                    Tenure(name, start, end, fence, fields["mode"], fields.get("permits", 0))
                )
            if isinstance(claim, InSession) and chance.random() < 0.7:
                self.impatient = False
                claim.release(keep_ms=chance.choice([0, 0, 5]))

    def load(self):
        broker, key = self.chance.choice(self.brokers), f"{self.names[0]}:value"
        with broker.session() as session:
            command = session.get_or_load(key, wait_ms=FOREVER)
            kind, body = command.outcome(self.patience())
            self.impatient = False
            if kind == "cached":
                assert body.value == b"v"
                session.invalidate(key).expect("invalidated")
            elif self.chance.random() < 0.7:
                command.fill(value=b"v", ttl_ms=50).expect("filled")


def assert_exclusion(tenures):
    inside = []
    for tenure in sorted(tenures, key=lambda tenure: tenure.start):
        inside = [other for other in inside if other.end > tenure.start] + [tenure]
        assert len({other.mode for other in inside}) == 1, inside
        assert tenure.mode != pb.LOCK_MODE_EXCLUSIVE or len(inside) == 1, inside
        assert sum(other.permits for other in inside) <= CAPACITY, inside


def assert_rising_fences(tenures):
    exclusive = [tenure for tenure in tenures if tenure.mode == pb.LOCK_MODE_EXCLUSIVE]
    for earlier, later in itertools.pairwise(sorted(exclusive, key=lambda tenure: tenure.start)):
        assert earlier.fence < later.fence


@pytest.mark.parametrize("seconds", [2, pytest.param(30, marks=pytest.mark.slow)])
def test_a_random_mixture_breaks_no_promise(topology, rig, brokers, name, seconds):
    seed = random.randrange(1 << 32)
    print("seed", seed)
    names = [f"{name}:{n}" for n in range(4)]
    modes = [EXCLUSIVE, SHARED]
    if topology != "redlock":
        modes += [semaphore(CAPACITY, 1), semaphore(CAPACITY, 2)]
    workers = [Worker(seed + n, brokers, names, modes) for n in range(8)]
    until = time.monotonic() + seconds
    with ThreadPoolExecutor(len(workers)) as pool:
        running = [pool.submit(worker.run, until) for worker in workers]
        for master, kind in itertools.cycle(itertools.product(rig.masters(), ["normal", "pubsub"])):
            time.sleep(0.3)
            if time.monotonic() > until:
                break
            master.client.client_kill_filter(_type=kind)
        for work in running:
            work.result()

    tenures = [
        tenure for worker in workers for tenure in worker.tenures if tenure.start < tenure.end
    ]
    assert tenures
    for lock in names:
        assert_exclusion([tenure for tenure in tenures if tenure.name == lock])
        assert_rising_fences([tenure for tenure in tenures if tenure.name == lock])
    eventually(lambda: not rig.keys(name))
