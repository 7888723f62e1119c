"""Callers that never meet: each client against the peers of its language, and the bare calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from tests.bench.model import OURS, RATE, STORE_CPU, Figures, Row, Target
from tests.bench.race import race
from tests.bench.rows.common import ETCD, distinct, etcd, on_both_networks, ours, peer
from tests.bench.stage import Stage

MANY = 256
REPLAY = "Redisson's commands, pipelined"
UNARY = f"{OURS}, Acquire and Release"
HOLD = f"{OURS}, Hold"


@dataclass(frozen=True)
class Lineup:
    name: str
    title: str
    language: str
    style: str
    peers: dict[str, str]  # libraries by contender
    lead: float  # the target with MANY callers
    also: dict[str, str] = field(default_factory=dict)  # more peers with MANY callers, on loopback


REDISSON = {"Redisson RLock": "redisson"}
OTHER_REDISSONS = {
    "Redisson RLock, stock settings": "redisson-stock",
    "Redisson fenced lock": "redisson-fenced",
    "Redisson fair lock": "redisson-fair",
}
GO_PEERS = {
    "redsync, go-redis pool": "redsync-pool",
    "redsync, go-redis pipelined": "redsync-pipeline",
    "redsync, go-redis full duplex": "redsync-duplex",
    "redsync, rueidis": "redsync-rueidis",
    "rueidislock": "rueidislock",
}
NODE_PEERS = {
    "node-redlock 5": "redlock",
    "node-redlock 5, pipelined": "redlock-pipeline",
    "node-redlock 4, pipelined": "redlock4-pipeline",
}
REDIS_PY = {"redis-py": "redis-py"}

LINEUPS = [
    Lineup("cpp", "C++", "cpp", "async", {REPLAY: "redisson-commands"}, 1.5),
    Lineup("java-threads", "Java threads", "java", "threads", REDISSON, 4, OTHER_REDISSONS),
    Lineup("java-async", "Java async", "java", "async", REDISSON, 4, OTHER_REDISSONS),
    Lineup("go", "Go", "go", "threads", GO_PEERS, 2),
    Lineup("node", "Node", "node", "async", NODE_PEERS, 2),
    Lineup("python-threads", "Python threads", "python", "threads", REDIS_PY, 5),
    Lineup("python-async", "Python asyncio", "python", "async", REDIS_PY, 5),
]


def peers_of(lineup: Lineup, callers: int, delayed: bool) -> dict[str, str]:
    return lineup.peers | (lineup.also if callers == MANY and not delayed else {})


def measure_client(lineup: Lineup, callers: int, stage: Stage, delayed: bool) -> Figures:
    redis = stage.redis(delayed=delayed)
    brokers = [stage.broker(redis)]
    job = distinct(callers, lineup.style)
    contenders = [ours(lineup.language, redis, brokers, **job)]
    for name, library in peers_of(lineup, callers, delayed).items():
        contenders.append(peer(lineup.language, redis, name, library, **job))
    if lineup.language == "cpp" and not delayed:
        contenders.append(ours("cpp", redis, brokers, f"{OURS}, threads", **distinct(callers)))
    if lineup.language == "cpp" and callers == MANY:
        contenders += etcd(stage, delayed, **distinct(callers))
    return race(stage, *contenders)


def client_targets(lineup: Lineup, callers: int, delayed: bool) -> list[Target]:
    lead = {1: 0.85 if delayed else 0.5, 16: 1, MANY: lineup.lead}[callers]
    targets = [Target(RATE, at_least=lead, against=list(peers_of(lineup, callers, delayed)))]
    if lineup.language == "cpp" and callers == MANY:
        targets.append(Target(RATE, at_least=25, against=[ETCD]))
        targets.append(Target(STORE_CPU, at_most=0.35, against=[REPLAY]))
    return targets


def client_rows() -> Iterator[Row]:
    for callers in (MANY, 16, 1):
        for lineup in LINEUPS:
            yield from on_both_networks(
                f"{lineup.name}-{callers}",
                f"{lineup.title}, {callers} caller{'s' * (callers > 1)}",
                partial(measure_client, lineup, callers),
                client_targets(lineup, callers, delayed=False),
                client_targets(lineup, callers, delayed=True),
            )


def measure_bare(stage: Stage, delayed: bool) -> Figures:
    redis = stage.redis(delayed=delayed)
    brokers = [stage.broker(redis)]
    return race(
        stage,
        ours("go", redis, brokers, UNARY, "unary", **distinct(64)),
        ours("go", redis, brokers, HOLD, "hold", **distinct(64)),
        *etcd(stage, delayed, **distinct(64)),
    )


ROWS = [
    *client_rows(),
    *on_both_networks(
        "bare",
        "Bare Go stubs, 64 callers",
        measure_bare,
        [Target(RATE, at_least=4, against=[ETCD], contender=name) for name in (UNARY, HOLD)],
    ),
]
