"""What the broker needs at rest and with many holds, and how soon a dead holder's lock moves on."""

import time
from dataclasses import replace

from tests.bench.model import OURS, Figures, Headline, Row, add_sample
from tests.bench.race import Contender, chosen, cpu_seconds, race
from tests.bench.rows.common import distinct, ours, peer
from tests.bench.stage import Stage, Store
from tests.bench.workers import Job
from tests.support import Broker, eventually

LOST = "lost"
BYTES_EACH = "broker bytes each"
MORE_CONNECTIONS = "more Redis connections"
MEGABYTES = "MB"
CORE_SHARE = "broker % of a core"
POLLER = "redis-py, 10 s lease"
HAND_OVER = "ms to hand over"
MEMORY_READINGS = 10


def observe(stage: Stage, broker: Broker, redis: Store, seconds: float) -> dict[str, float]:
    """The servers' CPU, and the most memory and connections that the broker has, over `seconds`."""
    pids = {CORE_SHARE: broker.pid, "Redis % of a core": redis.servers[0].pid}
    before = {metric: cpu_seconds(pid) for metric, pid in pids.items()}
    started = time.perf_counter()
    memory = connections = 0
    for _ in range(MEMORY_READINGS):
        stage.pause(seconds / MEMORY_READINGS)
        memory = max(memory, broker.memory())
        connections = max(connections, broker_connections(redis))
    elapsed = time.perf_counter() - started
    shares = {name: 100 * (cpu_seconds(pid) - before[name]) / elapsed for name, pid in pids.items()}
    return {MEGABYTES: memory / 1e6, "Redis connections": connections, **shares}


def broker_connections(redis: Store) -> int:
    return int(redis.servers[0].client.info("clients")["connected_clients"]) - 1


def park(
    stage: Stage, broker: Broker, redis: Store, language: str, job: Job, leases: float
) -> dict[str, float]:
    worker = stage.crew.worker(language)
    memory, started = broker.memory(), time.perf_counter()
    worker.ask("park", job)
    taking = time.perf_counter() - started
    sample = observe(stage, broker, redis, leases * broker.lease)
    lost = worker.ask("unpark", job)["lost"]
    each = (1e6 * sample[MEGABYTES] - memory) / job.callers
    return {LOST: lost, BYTES_EACH: each, "s to take them": taking, **sample}


def once(sample: dict[str, float]) -> Figures:
    figures: Figures = {}
    add_sample(figures, OURS, sample)
    return figures


def measure_holds(stage: Stage) -> Figures:
    redis = stage.redis()
    broker = stage.broker(redis, {"lockbroker.limits.holds": 2_000_000})
    job = Job("lockbroker", broker.address, **distinct(stage.size(1_000_000)))
    return once(park(stage, broker, redis, "cpp", job, leases=2))


def measure_streams(stage: Stage) -> Figures:
    """The pool opens connections as it gets busy, so 64 busy streams give the number to beat."""
    redis = stage.redis()
    broker = stage.broker(redis)
    few = ours("go", redis, [broker], library="hold", **distinct(64))
    race(stage, few)
    with_few = broker_connections(redis)
    job = replace(few.job, **distinct(stage.size(10_000)))
    sample = park(stage, broker, redis, "go", job, leases=1.2)
    return once(sample | {MORE_CONNECTIONS: sample["Redis connections"] - with_few})


def measure_idle(stage: Stage) -> Figures:
    redis = stage.redis()
    broker = stage.broker(redis)
    stage.crew.worker("cpp").ask("run", Job("lockbroker", broker.address, guard=str(stage.guard)))
    stage.pause(1)
    return once(observe(stage, broker, redis, 5))


def hand_over_ms(stage: Stage, contender: Contender) -> float:
    job, redis = contender.job, contender.store.servers[0].client
    holder, waiter = stage.spare_worker("python"), stage.crew.worker("python")
    waiter.ask("run", job)
    holder.send("run", replace(job, hold_ms=3_600_000))
    eventually(lambda: redis.exists(f"{job.prefix}0"))
    waiter.send("run", job)
    for broker in contender.brokers:
        eventually(lambda broker=broker: broker.inspect(f"{job.prefix}0").waiter_count)
    killed = time.perf_counter()
    holder.process.kill()
    waiter.receive()
    return 1000 * (time.perf_counter() - killed)


def measure_kill(stage: Stage) -> Figures:
    redis = stage.redis()
    contenders = chosen(
        stage,
        ours("python", redis, [stage.broker(redis)]),
        peer("python", redis, POLLER, "redis-py"),
    )
    figures: Figures = {}
    for name, contender in contenders.items():
        # A peer waits out its lease, which one trial shows.
        for _ in range(stage.options.rounds if contender.brokers else 1):
            add_sample(figures, name, {HAND_OVER: hand_over_ms(stage, contender)})
    return figures


ROWS = [
    Row("kill", "A holder is killed", measure_kill, [Headline(HAND_OVER, [POLLER])]),
    Row(
        "idle",
        "Idle, with one client connected",
        measure_idle,
        [Headline(MEGABYTES), Headline(CORE_SHARE)],
    ),
    Row("streams", "10,000 open Hold streams", measure_streams, [Headline(BYTES_EACH)]),
    Row(
        "holds",
        "1,000,000 holds for two leases",
        measure_holds,
        [Headline(BYTES_EACH), Headline(LOST)],
    ),
]
