"""A few callers in each of several pods, with Redis a network away: plain, sticky and the peers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tests.bench.model import OURS, Figures, Row
from tests.bench.race import Contender, race
from tests.bench.rows.common import ours, peer
from tests.bench.stage import DELAY_MS, Stage
from tests.bench.workers import ENDLESS

PLAIN = f"{OURS}, plain"
STICKY = f"{OURS}, sticky"
UNAWAITED = "unlock not awaited"
PODS = 4
CALLERS = 4  # in each pod
OWN_NAMES = 4  # of each caller
NEAR_MS = 0.2
# More JVMs would take minutes to warm up, so further pods share these.
MOST_PROCESSES = 4


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    names: int = 1
    hold_ms: float = 0
    readers: float = 0
    zipf: bool = False
    pods: int = PODS
    callers: int = CALLERS

    @property
    def is_hot(self) -> bool:
        return self.names == 1 and not self.readers and self.pods > 1


COMMON = [
    Workload("new", "A new name each time", names=ENDLESS),
    Workload("own", "Each caller's own few names", names=PODS * CALLERS * OWN_NAMES),
    Workload("hot", "One hot lock", hold_ms=0.02),
    Workload("read99.9", "Read-write lock, 99.9% readers", readers=99.9),
    Workload("read99", "Read-write lock, 99% readers", readers=99),
]
JAVA_ONLY = [
    Workload("long", "One hot lock, held for 1 ms", hold_ms=1),
    Workload("lone", "A lone caller on one name", pods=1, callers=1),
    Workload("zipf", "Skewed names, eight pods", names=1000, zipf=True, pods=8),
]

Peers = dict[str, dict[str, Any]]
"""By contender, the library and its settings in the job."""


def polling(name: str, library: str, workload: Workload) -> Peers:
    """Polling without a pause takes a free lock soonest, but may starve its holder of CPU."""
    if workload.names > 1:
        return {name: {"library": library}}
    return {f"{name}, {ms} ms retry": {"library": library, "retry_ms": ms} for ms in (0, 1)}


def java_peers(workload: Workload) -> Peers:
    library = "redisson-rw" if workload.readers else "redisson"
    return {
        "Redisson": {"library": library},
        f"Redisson, {UNAWAITED}": {"library": library, "unawaited": 1},
    }


def go_peers(workload: Workload) -> Peers:
    if workload.readers:
        return {"etcd RWMutex": {"library": "etcd"}}
    if workload.is_hot:
        notified = {"rueidislock": {"library": "rueidislock"}}
        return polling("redsync", "redsync-pool", workload) | notified
    return {
        "redsync, go-redis": {"library": "redsync-pool"},
        "redsync, rueidis": {"library": "redsync-rueidis"},
    }


def node_peers(workload: Workload) -> Peers:
    """Its retry delay is the shortest that Node's timers give."""
    name = "node-redlock, with no read lock" if workload.readers else "node-redlock"
    return {name: {"library": "redlock"}}


def python_peers(workload: Workload) -> Peers:
    if workload.readers:
        return {"redisrwlock": {"library": "redisrwlock", "retry_ms": 0}}
    return polling("redis-py", "redis-py", workload)


PEERS = {"java": java_peers, "go": go_peers, "node": node_peers, "python": python_peers}


@dataclass(frozen=True)
class Case:
    language: str
    workload: Workload
    delay_ms: float = DELAY_MS

    @property
    def name(self) -> str:
        delay = "" if self.delay_ms == DELAY_MS else f"-{self.delay_ms}ms"
        return f"pods-{self.language}-{self.workload.name}{delay}"

    @property
    def title(self) -> str:
        delay = "" if self.delay_ms == DELAY_MS else f", Redis {self.delay_ms} ms away"
        return self.workload.title + delay


def contenders(case: Case, stage: Stage) -> Iterator[Contender]:
    language, workload = case.language, case.workload
    redis = stage.redis(delayed=True, delay_ms=case.delay_ms)
    brokers = [stage.broker(redis) for _ in range(workload.pods)]
    job: dict[str, Any] = {
        "callers": workload.pods * workload.callers,
        "names": workload.names,
        "hold_ms": workload.hold_ms,
        "readers": workload.readers,
        "zipf": int(workload.zipf),
    }
    library = "lockbroker-owned" if language == "java" else "lockbroker"
    yield ours(language, redis, brokers, PLAIN, library, **job)
    yield ours(language, redis, brokers, STICKY, library, sticky=1, **job)
    for name, settings in PEERS[language](workload).items():
        store = stage.etcd(case.delay_ms) if settings["library"] == "etcd" else redis
        yield peer(language, store, name, clients=workload.pods, **settings, **job)


def measure(case: Case, stage: Stage) -> Figures:
    processes = min(case.workload.pods, MOST_PROCESSES)
    # A broker keeps a sticky lock for a while after its run, so each contender has its own names.
    apart = [
        replace(each, processes=processes, job=replace(each.job, prefix=f"lock:shop{n}:item_"))
        for n, each in enumerate(contenders(case, stage))
    ]
    return race(stage, *apart)


JAVA = [Case("java", workload) for workload in COMMON]
MORE_JAVA = [
    *(Case("java", workload) for workload in JAVA_ONLY),
    *(Case("java", workload, NEAR_MS) for workload in COMMON),
]
OTHERS = [Case(language, workload) for language in ("go", "node", "python") for workload in COMMON]
CASES = [*JAVA, *MORE_JAVA, *OTHERS]
ROWS = [
    Row(case.name, f"{case.language.title()}: {case.title}", partial(measure, case))
    for case in CASES
]
