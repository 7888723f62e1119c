"""The topologies, and the remaining paths at their usual size and at ten times that."""

import socket
import time
from contextlib import closing
from dataclasses import replace
from functools import partial

from tests.bench.model import OURS, RATE, Figures, Row, Target, add_sample
from tests.bench.race import cpu_seconds, race
from tests.bench.rows.common import distinct, ours, peer
from tests.bench.stage import Stage, Store
from tests.bench.workers import Job
from tests.support import HOST, Broker, Certificates, Client, ClusterRig, RedlockRig, SentinelRig

STANDALONE = f"{OURS}, one server"
REPLICATED = f"{OURS}, one server with a replica"
SENTINEL = f"{OURS}, Sentinel"
REDISSON = "Redisson RLock"
EVICTING = ("maxmemory 1gb", "maxmemory-policy volatile-lru")
USUAL_AND_TENFOLD_CALLERS = (16, 160)


def measure_topologies(stage: Stage) -> Figures:
    # The rigs start first, so that their quiet periods pass together. Timers are Redis's stock.
    sentinel = Store.of(stage.own(SentinelRig(failure_ms=None)))
    cluster = Store.of(stage.own(ClusterRig(failure_ms=None)))
    stores = {
        STANDALONE: stage.redis(),
        f"{OURS}, one server that may evict": stage.redis(*EVICTING),
        REPLICATED: stage.replicated_redis(),
        SENTINEL: sentinel,
        f"{OURS}, Cluster of three": cluster,
        f"{OURS}, Redlock of three": Store.of(stage.own(RedlockRig())),
    }
    brokers = {name: stage.broker(store, wait="listening") for name, store in stores.items()}
    for broker in brokers.values():
        broker.wait_ready()
    job = distinct(256, "async")
    return race(stage, *(ours("cpp", stores[n], [brokers[n]], n, **job) for n in stores))


def measure_cluster(stage: Stage) -> Figures:
    cluster = Store.of(stage.own(ClusterRig(failure_ms=None)))
    seed = replace(cluster, address=cluster.servers[0].address)
    brokers = [stage.broker(cluster)]
    contenders = []
    for style in ("threads", "async"):
        job = distinct(256, style)
        contenders.append(ours("java", cluster, brokers, f"{OURS}, {style}", **job))
        contenders.append(peer("java", seed, f"{REDISSON}, {style}", "redisson-cluster", **job))
    return race(stage, *contenders)


def measure_redlock(stage: Stage) -> Figures:
    nodes = Store.of(stage.own(RedlockRig()))
    brokers = [stage.broker(nodes)]
    contenders = []
    for callers in USUAL_AND_TENFOLD_CALLERS:
        job = distinct(callers)
        contenders.append(ours("go", nodes, brokers, f"{OURS}, {callers} callers", **job))
        name = f"redsync on rueidis, {callers} callers"
        contenders.append(peer("go", nodes, name, "redsync-rueidis", **job))
    return race(stage, *contenders)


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
        ours("cpp", store, [broker], f"{OURS}, {path}, {n} callers", ca=ca, **distinct(n, "async"))
        for n in USUAL_AND_TENFOLD_CALLERS
        for path, (store, broker, ca) in paths.items()
    ]
    return race(stage, *contenders)


def measure_watch(stage: Stage) -> Figures:
    redis = stage.redis()
    contender = partial(ours, "go", redis, [stage.broker(redis)], library="unary")
    contenders = [contender(f"{OURS}, {n:,} watchers", callers=stage.size(n)) for n in (100, 1000)]
    return race(stage, *(replace(each, verb="watch", is_lock=False) for each in contenders))


def populate(store: Store, keys: int) -> None:
    with store.servers[0].connect(socket_timeout=None) as client:
        client.execute_command("DEBUG", "POPULATE", keys)


def measure_list(stage: Stage) -> Figures:
    redis = stage.redis()
    broker = stage.broker(redis)
    worker = stage.crew.worker("cpp")
    figures: Figures = {}
    for keys, rounds in ((1_000_000, stage.options.rounds), (10_000_000, 1)):
        # Filling Redis stalls it, so nothing is held meanwhile.
        populate(redis, stage.size(keys))
        locks = stage.size(keys // 1000)
        job = Job("lockbroker", broker.address, locks, names=locks)
        worker.ask("park", job)
        for _ in range(rounds):
            started, cpu = time.perf_counter(), cpu_seconds(broker.pid)
            listed = {state.name for state in broker.list()}
            sample = {"s": time.perf_counter() - started, "broker s": cpu_seconds(broker.pid) - cpu}
            if len(listed) != locks:
                raise RuntimeError(f"List found {len(listed)} of {locks} locks")
            add_sample(figures, f"{OURS}, {keys // 1000:,} locks in {keys:,} keys", sample)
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
    Row(
        "topologies",
        "Each topology, C++, 256 callers",
        measure_topologies,
        [
            Target(RATE, at_least=0.9, against=[server], contender=SENTINEL)
            for server in (STANDALONE, REPLICATED)
        ],
    ),
    Row(
        "cluster",
        "Cluster of three, Java, 256 callers",
        measure_cluster,
        [
            Target(RATE, at_least=1, against=[f"{REDISSON}, {style}"], contender=f"{OURS}, {style}")
            for style in ("threads", "async")
        ],
    ),
    Row("redlock", "Redlock of three, Go", measure_redlock),
    Row("multi-lock", "Several names, C++, 16 callers", measure_multi_lock),
    Row("tls", "TLS, C++", measure_tls),
    Row("watch", "Watch, until the last watcher knows, Go", measure_watch),
    Row("list", "List", measure_list),
    Row("start-up", "Start-up", measure_start_up),
]
