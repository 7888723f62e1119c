"""The Spring Boot starter. A cycle is one call of a bean's method, through Spring's proxy."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tests.bench.model import OURS, RATE, Figures, Headline, Row
from tests.bench.race import Contender, race
from tests.bench.rows.common import distinct, peer
from tests.bench.stage import Stage
from tests.bench.workers import Job

REDISSON = "Redisson RLock"
SPRINGS_CACHE = "RedisCacheManager"
MANY = 64


def measure(library: str, rival: str, rivals_library: str, callers: int, stage: Stage) -> Figures:
    redis = stage.redis()
    broker = stage.broker(redis)
    job = distinct(callers)
    addresses = f"{redis.address}/{broker.address}"
    contenders = [
        Contender(OURS, "spring", Job(library, addresses, **job), redis, [broker]),
        peer("spring", redis, rival, rivals_library, **job),
    ]
    # A call has ended its hold when it returns, so the worker cannot linger inside it.
    return race(stage, *(replace(each, is_lock=False) for each in contenders))


def rows(name: str, title: str, library: str, rival: str, rivals_library: str) -> Iterator[Row]:
    for callers in (MANY, 1):
        yield Row(
            f"spring-{name}-{callers}",
            f"{title}, {callers} caller{'s' * (callers > 1)}",
            partial(measure, library, rival, rivals_library, callers),
            [Headline(RATE, against=[rival])],
        )


ROWS = [
    *rows("lock", "Spring's @WithLock", "with-lock", REDISSON, "redisson"),
    *rows("cache", "Spring's @Cacheable, hits of 1 KB", "cacheable", SPRINGS_CACHE, "cacheable"),
]
