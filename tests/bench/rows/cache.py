"""Cache hits, and a stampede on a key that is missing or has just expired."""

import functools
import itertools
from dataclasses import replace

from tests.bench.model import RATE, Figures, Headline, Row, add_sample
from tests.bench.race import Contender, Runner, chosen, interleaved, race
from tests.bench.rows.common import distinct, on_both_networks, ours, peer
from tests.bench.stage import Stage

DIRECT_GET = "GET, pipelined"
DOUBLE_LOCK = "double lock on Redisson"
LAST_CALLER = "ms after load"
LOADS = "loads"
MEAN_CALL = "mean ms in the call"
WAITED = "callers who sat out the load"
VALUE = "v" * 1024
SERVICES = 3
STAMPEDES_A_ROUND = 3
WARM_UP_STAMPEDES = 30


def measure_hits(stage: Stage, delayed: bool) -> Figures:
    redis = stage.redis(delayed=delayed)
    job = distinct(256, "async")
    job["prefix"] = "product:detail:"
    redis.servers[0].client.mset({f"{job['prefix']}{i}": VALUE for i in range(job["names"])})
    contenders = [
        ours("cpp", redis, [stage.broker(redis)], library="lockbroker-cache", **job),
        peer("cpp", redis, DIRECT_GET, "redis-get", **job),
    ]
    return race(stage, *(replace(each, is_lock=False) for each in contenders))


def measure_stampede(stage: Stage, delayed: bool, expired: bool = False) -> Figures:
    redis = stage.redis(delayed=delayed)
    brokers = [stage.broker(redis) for _ in range(SERVICES)]
    callers = stage.size(1000)
    contenders = chosen(
        stage,
        ours("java", redis, brokers, callers=callers),
        peer("java", redis, DOUBLE_LOCK, "redisson", SERVICES, callers=callers),
    )
    keys = (f"product:detail:{number}:" for number in itertools.count())

    def stampede(contender: Contender, load_ms: int) -> dict[str, float]:
        job = replace(contender.job, prefix=next(keys), hold_ms=load_ms)
        answer = stage.crew.worker("java").ask("expiry" if expired else "stampede", job)
        if expired:
            return {
                WAITED: answer["waited"],
                MEAN_CALL: 1000 * answer["mean_seconds"],
                LOADS: answer["loads"],
            }
        return {LAST_CALLER: 1000 * answer["seconds"], LOADS: answer["loads"]}

    for contender in contenders.values():
        Runner(stage, replace(contender, job=replace(contender.job, names=callers))).warm_up()
    for _ in range(1 if stage.options.smoke else WARM_UP_STAMPEDES):
        for contender in contenders.values():
            stampede(contender, load_ms=50)
    figures: Figures = {}
    for name in interleaved(stage, list(contenders) * STAMPEDES_A_ROUND):
        add_sample(figures, name, stampede(contenders[name], load_ms=400))
    return figures


ROWS = [
    *on_both_networks(
        "cache-hits",
        "Hits of 1 KB, C++, 256 callers",
        measure_hits,
        [Headline(RATE, against=[DIRECT_GET])],
    ),
    *on_both_networks(
        "cache-stampede",
        "1,000 misses in 3 services, Java",
        measure_stampede,
        [Headline(LAST_CALLER, against=[DOUBLE_LOCK])],
    ),
    Row(
        "cache-expiry",
        "A hot key expires under 1,000 callers in 3 services, Java",
        functools.partial(measure_stampede, delayed=False, expired=True),
        [Headline(WAITED, against=[DOUBLE_LOCK]), Headline(MEAN_CALL, against=[DOUBLE_LOCK])],
    ),
]
