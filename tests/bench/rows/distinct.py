"""Callers that never meet: each client against the peers of its language."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from tests.bench.model import RATE, Figures, Headline, Row
from tests.bench.race import race
from tests.bench.rows.common import distinct, on_both_networks, ours, peer
from tests.bench.stage import Stage

MANY = 256


@dataclass(frozen=True)
class Lineup:
    name: str
    title: str
    language: str
    style: str
    peers: dict[str, str]  # libraries by contender

    @property
    def headlines(self) -> list[Headline]:
        return [Headline(RATE, against=list(self.peers))]


REPLAY = {"Redisson's commands, pipelined": "redisson-commands"}
REDISSON = {"Redisson RLock": "redisson", "Redisson fenced lock": "redisson-fenced"}
GO_PEERS = {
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

GO = Lineup("go", "Go", "go", "threads", GO_PEERS)
LINEUPS = [
    Lineup("java-threads", "Java threads", "java", "threads", REDISSON),
    Lineup("java-async", "Java futures", "java", "async", REDISSON),
    GO,
    Lineup("node", "Node", "node", "async", NODE_PEERS),
    Lineup("python-threads", "Python threads", "python", "threads", REDIS_PY),
    Lineup("python-async", "Python asyncio", "python", "async", REDIS_PY),
    Lineup("cpp", "C++", "cpp", "async", REPLAY),
]


def measure(lineup: Lineup, callers: int, stage: Stage, delayed: bool = False) -> Figures:
    redis = stage.redis(delayed=delayed)
    job = distinct(callers, lineup.style)
    peers = [peer(lineup.language, redis, *each, **job) for each in lineup.peers.items()]
    return race(stage, ours(lineup.language, redis, [stage.broker(redis)], **job), *peers)


def many_callers() -> Iterator[Row]:
    for lineup in LINEUPS:
        run = partial(measure, lineup, MANY)
        yield from on_both_networks(f"{lineup.name}-{MANY}", lineup.title, run, lineup.headlines)


ROWS = [
    *many_callers(),
    # Where the hop to the broker costs most: few callers, a near Redis and the fastest peers.
    Row("go-16", "Go, only 16 callers", partial(measure, GO, 16), GO.headlines),
    Row("go-1", "Go, only one caller", partial(measure, GO, 1), GO.headlines),
]
