"""Callers that queue for one lock, and what each mode costs."""

from dataclasses import replace
from functools import partial
from typing import Any

from tests.bench.model import OURS, RATE, SERVER_CPU, TAIL, Figures, Row, Target
from tests.bench.race import Contender, race
from tests.bench.rows.common import ETCD, distinct, etcd, on_both_networks, ours, peer
from tests.bench.stage import Stage

FAIR = "Redisson fair lock"
READ_WRITE = "Redisson read-write lock"
HOT_BROKERS = 4
HOT_PROCESSES = 2
EVEN_WAITS = Target(TAIL, at_most=2)
MODES: dict[str, dict[str, Any]] = {
    f"{OURS}, exclusive": {},
    f"{OURS}, shared": {"readers": 100},
    f"{OURS}, semaphore": {"capacity": 4},
    f"{OURS}, with a re-entry key": {"reentrant": 1},
}
CROWDS = (100, 10_000)


def measure_hot(language: str, style: str, stage: Stage, delayed: bool) -> Figures:
    redis = stage.redis(delayed=delayed)
    job: dict[str, Any] = {"callers": 64, "style": style}
    contenders = [ours(language, redis, [stage.broker(redis) for _ in range(HOT_BROKERS)], **job)]
    if language == "java":
        contenders.append(peer("java", redis, FAIR, "redisson-fair", HOT_BROKERS, **job))
        unfair = "Redisson RLock, which keeps no order"
        contenders.append(peer("java", redis, unfair, "redisson", HOT_BROKERS, **job))
    else:
        contenders += etcd(stage, delayed, clients=HOT_BROKERS, **job)
    return race(stage, *(replace(each, processes=HOT_PROCESSES) for each in contenders))


def measure_read_write(style: str, stage: Stage, delayed: bool) -> Figures:
    redis = stage.redis(delayed=delayed)
    job: dict[str, Any] = {"callers": 64, "style": style, "readers": 95}
    return race(
        stage,
        ours("java", redis, [stage.broker(redis)], **job),
        peer("java", redis, READ_WRITE, "redisson-rw", **job),
    )


def measure_modes(stage: Stage) -> Figures:
    redis = stage.redis()
    brokers = [stage.broker(redis)]
    job = distinct(256, "async")
    contenders = [ours("cpp", redis, brokers, name, **job, **mode) for name, mode in MODES.items()]
    return race(stage, *contenders)


def crowd_name(size: int, kind: str) -> str:
    return f"{OURS}, {size:,} {kind}"


def crowded(stage: Stage, size: int, kind: str, **job: Any) -> Contender:
    """Each crowd has its own servers, so that its renewals are charged to it alone."""
    redis = stage.redis()
    return ours("cpp", redis, [stage.broker(redis)], crowd_name(size, kind), style="async", **job)


def measure_waiters(stage: Stage) -> Figures:
    # The queue drains at the end of a run, so a longer run keeps it full for more of the time.
    seconds = 3 * stage.options.seconds
    return race(
        stage,
        *(crowded(stage, n, "waiters", callers=stage.size(n), seconds=seconds) for n in CROWDS),
    )


def measure_readers(stage: Stage) -> Figures:
    contenders = [crowded(stage, size, "readers", callers=16, readers=100) for size in CROWDS]
    worker = stage.crew.worker("cpp")
    for size, contender in zip(CROWDS, contenders, strict=True):
        worker.ask("park", replace(contender.job, callers=stage.size(size)))
    figures = race(stage, *contenders)
    if lost := worker.ask("unpark", contenders[0].job)["lost"]:
        raise RuntimeError(f"{lost} readers lost their holds")
    return figures


def crowd_target(kind: str) -> list[Target]:
    small, large = (crowd_name(size, kind) for size in CROWDS)
    return [Target(SERVER_CPU, at_most=2, against=[small], contender=large)]


BEATS_FAIR = [Target(RATE, at_least=2, against=[FAIR]), EVEN_WAITS]
BEATS_READ_WRITE = [Target(RATE, at_least=3, against=[READ_WRITE])]
EXCLUSIVE, *OTHER_MODES = MODES

ROWS = [
    *on_both_networks(
        "hot-go",
        "One hot lock, Go",
        partial(measure_hot, "go", "threads"),
        [Target(RATE, at_least=5, against=[ETCD]), EVEN_WAITS],
    ),
    *on_both_networks(
        "hot-java-threads",
        "One hot lock, Java threads",
        partial(measure_hot, "java", "threads"),
        BEATS_FAIR,
    ),
    Row(
        "hot-java-async",
        "One hot lock, Java async",
        partial(measure_hot, "java", "async", delayed=False),
        BEATS_FAIR,
    ),
    *on_both_networks(
        "read-write-threads",
        "95% readers, Java threads",
        partial(measure_read_write, "threads"),
        BEATS_READ_WRITE,
    ),
    Row(
        "read-write-async",
        "95% readers, Java async",
        partial(measure_read_write, "async", delayed=False),
        BEATS_READ_WRITE,
    ),
    Row(
        "modes",
        "Each mode, C++, 256 callers",
        measure_modes,
        [Target(SERVER_CPU, at_most=2, against=[EXCLUSIVE], contender=m) for m in OTHER_MODES],
    ),
    Row("crowd-waiters", "A long queue, C++", measure_waiters, crowd_target("waiters")),
    Row("crowd-readers", "Many readers, C++", measure_readers, crowd_target("readers")),
]
