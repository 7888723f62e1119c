"""The topologies and the remaining paths, which only the report shows."""

import socket
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from tests.bench.model import OURS, Figures, Row, add_sample
from tests.bench.race import cpu_seconds, race
from tests.bench.rows.common import distinct, ours
from tests.bench.stage import Stage, Store
from tests.bench.workers import Job
from tests.support import HOST, Broker, Certificates, Client, ClusterRig, RedlockRig, SentinelRig

EVICTING = ("maxmemory 1gb", "maxmemory-policy volatile-lru")
MODES: dict[str, dict[str, Any]] = {
    "exclusive": {},
    "shared": {"readers": 100},
    "semaphore": {"capacity": 4},
    "with a re-entry key": {"reentrant": 1},
}


def measure_topologies(stage: Stage) -> Figures:
    # The rigs start first, so that their quiet periods pass together. Timers are Redis's stock.
    sentinel = Store.of(stage.own(SentinelRig(failure_ms=None)))
    cluster = Store.of(stage.own(ClusterRig(failure_ms=None)))
    stores = {
        f"{OURS}, one server": stage.redis(),
        f"{OURS}, one server that may evict": stage.redis(*EVICTING),
        f"{OURS}, one server with a replica": stage.replicated_redis(),
        f"{OURS}, Sentinel": sentinel,
        f"{OURS}, Cluster of three": cluster,
        f"{OURS}, Redlock of three": Store.of(stage.own(RedlockRig())),
    }
    brokers = {name: stage.broker(store, wait="listening") for name, store in stores.items()}
    for broker in brokers.values():
        broker.wait_ready()
    job = distinct(256, "async")
    return race(stage, *(ours("cpp", stores[n], [brokers[n]], n, **job) for n in stores))


def measure_modes(stage: Stage) -> Figures:
    redis = stage.redis()
    contender = partial(ours, "cpp", redis, [stage.broker(redis)])
    job = distinct(256, "async")
    return race(
        stage, *(contender(f"{OURS}, {name}", **job, **mode) for name, mode in MODES.items())
    )


def measure_multi_lock(stage: Stage) -> Figures:
    redis = stage.redis()
    contender = partial(ours, "cpp", redis, [stage.broker(redis)])
    job = distinct(16, "async")
    return race(stage, *(contender(f"{OURS}, {n} names", width=n, **job) for n in (4, 40)))


def measure_tls(stage: Stage) -> Figures:
    keys = Certificates(stage.folder / "tls")
    plain, secure = stage.redis(), stage.redis(tls=keys)
    serving = {"lockbroker.tls.cert": keys.server.cert, "lockbroker.tls.key": keys.server.key}
    trusting = {
        "spring.data.redis.ssl.bundle": "redis",
        "spring.ssl.bundle.pem.redis.truststore.certificate": f"file:{keys.ca}",
    }
    # The support's own client has no TLS here; the callers wait until the broker grants.
    paths = {
        "no TLS": (plain, stage.broker(plain), ""),
        "TLS to the broker": (plain, stage.broker(plain, serving, wait="listening"), keys.ca),
        "TLS to Redis": (secure, stage.broker(secure, trusting), ""),
    }
    contenders = [
        ours("cpp", store, [broker], f"{OURS}, {path}", ca=ca, **distinct(160, "async"))
        for path, (store, broker, ca) in paths.items()
    ]
    return race(stage, *contenders)


def measure_watch(stage: Stage) -> Figures:
    redis = stage.redis()
    contender = partial(ours, "go", redis, [stage.broker(redis)], library="hold")
    contenders = [contender(f"{OURS}, {n:,} watchers", callers=stage.size(n)) for n in (100, 1000)]
    return race(stage, *(replace(each, verb="watch", is_lock=False) for each in contenders))


def populate(store: Store, keys: int) -> None:
    with store.servers[0].connect(socket_timeout=None) as client:
        client.execute_command("DEBUG", "POPULATE", keys)


def measure_list(stage: Stage) -> Figures:
    redis = stage.redis()
    broker = stage.broker(redis)
    # Filling Redis stalls it, so nothing is held meanwhile.
    populate(redis, stage.size(1_000_000))
    locks = stage.size(1000)
    job = Job("lockbroker", broker.address, locks, names=locks)
    worker = stage.crew.worker("cpp")
    worker.ask("park", job)
    figures: Figures = {}
    for _ in range(stage.options.rounds):
        started, cpu = time.perf_counter(), cpu_seconds(broker.pid)
        listed = {state.name for state in broker.list()}
        sample = {"s": time.perf_counter() - started, "broker s": cpu_seconds(broker.pid) - cpu}
        if len(listed) != locks:
            raise RuntimeError(f"List found {len(listed)} of {locks} locks")
        add_sample(figures, OURS, sample)
    worker.ask("unpark", job)
    return figures


def wait_for_port(broker: Broker) -> None:
    """Polls far more often than a gRPC channel would retry."""

    def accepts() -> bool:
        with socket.create_connection((HOST, broker.port)):
            return True

    broker.wait_until(accepts, interval=0.001, ignoring=ConnectionRefusedError)


def measure_start_up(stage: Stage) -> Figures:
    redis = stage.redis()
    figures: Figures = {}
    for keys, lines in ((100_000, 200), (1_000_000, 2000)):
        populate(redis, stage.size(keys))
        broker = stage.broker(redis, {f"shop.setting-{line}": line for line in range(lines)})
        for _ in range(stage.options.rounds):
            broker.kill()
            started = time.perf_counter()
            broker.start(wait=None)
            wait_for_port(broker)
            with closing(Client(broker.address)) as client:
                grant = client.acquire("lock:first", wait_ms=-1)
                sample = {"ms to the first grant": 1000 * (time.perf_counter() - started)}
                client.release(grant.token)
            add_sample(figures, f"{OURS}, {keys:,} keys, {lines:,} settings", sample)
    return figures


ROWS = [
    Row("topologies", "Each topology, C++, 256 callers", measure_topologies),
    Row("modes", "Each mode, C++, 256 callers", measure_modes),
    Row("multi-lock", "Several names, C++, 16 callers", measure_multi_lock),
    Row("tls", "TLS, C++, 160 callers", measure_tls),
    Row("watch", "Watch, until the last watcher knows, Go", measure_watch),
    Row("list", "List 1,000 locks among 1,000,000 keys", measure_list),
    Row("start-up", "Start-up", measure_start_up),
]
