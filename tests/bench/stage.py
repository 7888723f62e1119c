"""The servers of one row, which end with it."""

import contextlib
import functools
import io
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

from tests.bench.workers import Crew, Worker
from tests.support import BIN, HOST, Broker, Closing, Redis, Server, free_port, spawn

DELAY_MS = 1.0
GUARD_BYTES = 64 * 1024

Resource = TypeVar("Resource", bound=Closing)


@dataclass(frozen=True)
class Options:
    rounds: int
    seconds: float
    ours_only: bool = False
    smoke: bool = False
    forever: str | None = None  # part of a contender's name
    warm_up: float = 40  # the most seconds that a JVM gets with a new library
    crowd: int = 1  # multiplies the candidates, observers and waiters of the fleet's rows


class Etcd(Server):
    """One etcd member whose data is in memory, as Redis's is."""

    def __init__(self) -> None:
        super().__init__()
        self.port = free_port()
        self._data = tempfile.TemporaryDirectory(dir="/dev/shm")
        url, peer_url = f"http://{HOST}:{self.port}", f"http://{HOST}:{free_port()}"
        flags = {
            "data-dir": self._data.name,
            "listen-client-urls": url,
            "advertise-client-urls": url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
        }
        self._spawn(["etcd", *(f"--{flag}={value}" for flag, value in flags.items())])
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.wait_until(lambda: b"true" in opener.open(f"{url}/health").read(), ignoring=OSError)

    def close(self) -> None:
        super().close()
        self._data.cleanup()


class DelayProxy(Closing):
    def __init__(self, port: int, delay_ms: float) -> None:
        command = [BIN / "delay_proxy", port, round(1000 * delay_ms)]
        self.process = spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())

    def close(self) -> None:
        self.process.communicate()


def round_trip_ms(port: int) -> float:
    """The median time of a PING."""
    times = []
    with socket.create_connection((HOST, port)) as connection:
        for _ in range(60):
            sent = time.perf_counter()
            connection.sendall(b"PING\r\n")
            connection.recv(64)
            times.append(time.perf_counter() - sent)
    return 1000 * median(times)


def added_ms(redis: Redis, proxy: DelayProxy) -> float:
    return round_trip_ms(proxy.port) - round_trip_ms(redis.port)


@functools.cache
def calibrated(delay_ms: float) -> float:
    """The setting at which the proxy, with its own overhead, adds `delay_ms`."""
    with Redis() as redis, DelayProxy(redis.port, delay_ms) as proxy:
        overhead = added_ms(redis, proxy) - delay_ms
    return max(delay_ms - overhead, delay_ms / 2)


@dataclass(frozen=True)
class Store:
    """Redis or etcd as a client sees it, and the processes behind that."""

    address: str
    settings: dict[str, Any]
    servers: list[Any]
    proxy: DelayProxy | None = None

    @staticmethod
    def of(rig: Any) -> "Store":
        addresses = ",".join(server.address for server in rig.servers)
        return Store(addresses, rig.settings, rig.servers + rig.sentinels)


class Stage(Closing):
    def __init__(self, crew: Crew, options: Options) -> None:
        self.crew = crew
        self.options = options
        self.delay_error_ms: float | None = None
        self._owned = contextlib.ExitStack()
        self.folder = Path(self._owned.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        self.guard = self.folder / "guard"
        self.guard.write_bytes(bytes(GUARD_BYTES))

    def own(self, resource: Resource) -> Resource:
        self._owned.push(resource)
        return resource

    def size(self, full: int) -> int:
        """`full`, or a hundredth of it in a smoke test."""
        return max(full // 100, 2) if self.options.smoke else full

    def pause(self, seconds: float) -> None:
        time.sleep(seconds / 20 if self.options.smoke else seconds)

    def redis(
        self, *options: str, delayed: bool = False, delay_ms: float = DELAY_MS, **arguments: Any
    ) -> Store:
        """If `delayed`, a round trip to it takes `delay_ms` longer."""
        redis = self.own(Redis("enable-debug-command local", *options, opened=True, **arguments))
        store = self._reach(redis, delay_ms if delayed else 0)
        if store.proxy:
            self.delay_error_ms = added_ms(redis, store.proxy) - delay_ms
        return store

    def replicated_redis(self) -> Store:
        master = self.own(Redis("repl-diskless-sync-delay 0"))
        replica = self.own(Redis(f"replicaof {HOST} {master.port}"))
        replica.wait_until(replica.is_synced_replica)
        master.open()
        return Store(master.address, master.settings, [master, replica])

    def etcd(self, delay_ms: float) -> Store:
        return self._reach(self.own(Etcd()), delay_ms)

    def _reach(self, server: Redis | Etcd, delay_ms: float) -> Store:
        proxy = self.own(DelayProxy(server.port, calibrated(delay_ms))) if delay_ms else None
        port = (proxy or server).port
        settings = {"spring.data.redis.host": HOST, "spring.data.redis.port": port}
        return Store(f"{HOST}:{port}", settings, [server], proxy)

    def broker(self, store: Store, *settings: dict[str, Any], **arguments: Any) -> Broker:
        """A broker with default settings, once it grants."""
        return self.own(Broker(store, *settings, lease=None, **arguments))

    def spare_worker(self, language: str) -> Worker:
        return self.own(Worker(language))

    def __exit__(self, failure: object, *_: object) -> None:
        # Brokers print their logs as they close, which helps only after a failure.
        logs = sys.stderr if failure else io.StringIO()
        with contextlib.redirect_stdout(logs), self._owned:
            if failure:
                self.crew.close()
            else:
                self.crew.close_clients()
