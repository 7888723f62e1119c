"""A long queue for one lock that is granted in arrival order."""

from dataclasses import replace

from tests.bench.model import RATE, Figures, Headline
from tests.bench.race import race
from tests.bench.rows.common import on_both_networks, ours, peer
from tests.bench.stage import Stage

FAIR = "Redisson fair lock"
CALLERS = 64
CLIENTS = 4
PROCESSES = 2


def measure_fair(stage: Stage, delayed: bool) -> Figures:
    redis = stage.redis(delayed=delayed)
    contenders = [
        ours("java", redis, [stage.broker(redis) for _ in range(CLIENTS)], callers=CALLERS),
        peer("java", redis, FAIR, "redisson-fair", CLIENTS, callers=CALLERS),
    ]
    return race(stage, *(replace(each, processes=PROCESSES) for each in contenders))


ROWS = [
    *on_both_networks(
        "fair-java", "One hot lock, in arrival order", measure_fair, [Headline(RATE, [FAIR])]
    )
]
