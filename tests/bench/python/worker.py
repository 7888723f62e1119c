"""The Python worker of the benchmark; tests/bench/workers.py has the protocol."""

import asyncio
import itertools
import json
import math
import os
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from time import perf_counter_ns
from typing import Any

import redis
import redis.asyncio
import redis.utils
from redisrwlock import Rwlock, RwlockClient

import lockbroker

LEASE_SECONDS = 10

Locks = Callable[[str, bool], Any]
"""Makes a context manager, or an asynchronous one, that holds the named lock, perhaps shared."""

Library = Callable[[int], Locks]
"""Gives a caller its locks."""


class Run:
    def __init__(self, job: dict[str, str]) -> None:
        first = int(job["first_caller"])
        self.callers = range(first, first + int(job["callers"]))
        self._job = job
        self._hold = float(job["hold_ms"]) / 1000
        self._length = float(job["seconds"]) * 1e9
        self._inside: dict[str, list[bool]] = {}  # by name, whether each holder reads
        self._violations = 0
        self._waits: list[int] = []
        self._started = 0

    def start(self) -> None:
        self._started = perf_counter_ns()

    def _cycles(self, caller: int) -> Iterator[tuple[str, bool]]:
        """The name of each, and whether it reads."""
        job = self._job
        prefix, names, readers = job["prefix"], int(job["names"]), float(job["readers"]) / 100
        for turn in itertools.count(caller, int(job["all_callers"])):
            yield f"{prefix}{turn % names}", random.random() < readers
            if perf_counter_ns() - self._started >= self._length:
                return

    def _enter(self, name: str, shared: bool, asked: int) -> None:
        self._waits.append(perf_counter_ns() - asked)
        inside = self._inside.setdefault(name, [])
        inside.append(shared)
        if len(inside) > 1 and not all(inside.copy()):
            self._violations += 1

    def call(self, locks: Locks, caller: int) -> None:
        for name, shared in self._cycles(caller):
            asked = perf_counter_ns()
            with locks(name, shared):
                self._enter(name, shared, asked)
                if self._hold:
                    time.sleep(self._hold)
                self._inside[name].remove(shared)

    async def call_async(self, locks: Locks, caller: int) -> None:
        for name, shared in self._cycles(caller):
            asked = perf_counter_ns()
            async with locks(name, shared):
                self._enter(name, shared, asked)
                if self._hold:
                    await asyncio.sleep(self._hold)
                self._inside[name].remove(shared)

    def answer(self) -> dict[str, Any]:
        return {
            "seconds": (perf_counter_ns() - self._started) / 1e9,
            "cycles": len(self._waits),
            "violations": self._violations,
            "waits": Counter(int(100 * math.log1p(wait)) for wait in self._waits),
        }


def read_write_locks(client: redis.Redis, pause: float, caller: int) -> Locks:
    owner = RwlockClient(client, str(caller), str(os.getpid()))

    @contextmanager
    def hold(name: str, shared: bool) -> Iterator[None]:
        mode = Rwlock.READ if shared else Rwlock.WRITE
        # Its search for deadlocks can turn a waiter away.
        while (lock := owner.lock(name, mode, Rwlock.FOREVER, pause)).status != Rwlock.OK:
            pass
        yield
        owner.unlock(lock)

    return hold


class Worker:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._clients = AsyncExitStack()
        self._libraries: dict[tuple[str, ...], Library] = {}

    async def _open_lockbroker(self, job: dict[str, str]) -> Library:
        address, sticky = job["addresses"], job["sticky"] == "1"
        client: lockbroker.Client | lockbroker.AsyncClient
        if job["style"] == "async":
            opening = lockbroker.AsyncClient(address, sticky=sticky)
            client = await self._clients.enter_async_context(opening)
        else:
            client = self._clients.enter_context(lockbroker.Client(address, sticky=sticky))

        def locks(name: str, shared: bool) -> Any:
            return client.lock(name, mode="shared" if shared else "exclusive")

        return lambda _: locks

    async def _open(self, job: dict[str, str]) -> Library:
        if job["library"] == "lockbroker":
            return await self._open_lockbroker(job)
        assert job["library"] in ("redis-py", "redisrwlock") and redis.utils.HIREDIS_AVAILABLE
        host, port = job["addresses"].split(":")
        pause = int(job["retry_ms"]) / 1000
        # Without a socket timeout, no command pays for a timer.
        settings: dict[str, Any] = {"max_connections": 1024, "socket_timeout": None, "protocol": 2}
        client: Any
        if job["style"] == "async":
            client = redis.asyncio.Redis(host=host, port=int(port), **settings)
            self._clients.push_async_callback(client.aclose)
        else:
            client = self._clients.enter_context(redis.Redis(host, int(port), **settings))
        if job["library"] == "redisrwlock":
            return lambda caller: read_write_locks(client, pause, caller)

        def locks(name: str, _shared: bool) -> Any:
            return client.lock(name, LEASE_SECONDS, pause, thread_local=False)

        return lambda _: locks

    def run(self, job: dict[str, str]) -> dict[str, Any]:
        key = tuple(job[field] for field in ("library", "style", "addresses", "sticky", "retry_ms"))
        if key not in self._libraries:
            self._libraries[key] = self._loop.run_until_complete(self._open(job))
        run = Run(job)
        if job["style"] == "async":
            return self._loop.run_until_complete(run_tasks(run, self._libraries[key]))
        return run_threads(run, self._libraries[key])

    def close(self) -> dict[str, Any]:
        self._loop.run_until_complete(self._clients.aclose())
        self._libraries.clear()
        return {}


async def run_tasks(run: Run, library: Library) -> dict[str, Any]:
    run.start()
    await asyncio.gather(*(run.call_async(library(caller), caller) for caller in run.callers))
    return run.answer()


def run_threads(run: Run, library: Library) -> dict[str, Any]:
    gate = threading.Barrier(len(run.callers), run.start)

    def call(caller: int) -> None:
        locks = library(caller)
        gate.wait()
        run.call(locks, caller)

    with ThreadPoolExecutor(len(run.callers)) as threads:
        list(threads.map(call, run.callers))
        return run.answer()


def main() -> None:
    worker = Worker()
    for line in sys.stdin:
        verb, *fields = line.split()
        job = dict(field.split("=", 1) for field in fields)
        print(json.dumps(worker.close() if verb == "close" else worker.run(job)), flush=True)


if __name__ == "__main__":
    main()
