"""The Python worker of the benchmark; tests/bench/workers.py has the protocol."""

import asyncio
import json
import math
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from time import perf_counter_ns
from typing import Any

import redis
import redis.asyncio
import redis.utils

import lockbroker

LEASE_SECONDS = 10
POLL_SECONDS = 0.002

Locks = Callable[[str], Any]
"""Makes a context manager, or an asynchronous one, that holds the lock of that name."""


class Run:
    def __init__(self, job: dict[str, str]) -> None:
        self.names = [
            job["prefix"] + str(i % int(job["names"])) for i in range(int(job["callers"]))
        ]
        self._hold = int(job["hold_ms"]) / 1000
        self._length = float(job["seconds"]) * 1e9
        self._inside: set[str] = set()
        self._violations = 0
        self._waits: list[int] = []
        self._started = 0

    def start(self) -> None:
        self._started = perf_counter_ns()

    def _enter(self, name: str, asked: int) -> None:
        self._waits.append(perf_counter_ns() - asked)
        if name in self._inside:
            self._violations += 1
        self._inside.add(name)

    def call(self, locks: Locks, name: str) -> None:
        while True:
            asked = perf_counter_ns()
            with locks(name):
                self._enter(name, asked)
                if self._hold:
                    time.sleep(self._hold)
                self._inside.discard(name)
            if perf_counter_ns() - self._started >= self._length:
                return

    async def call_async(self, locks: Locks, name: str) -> None:
        while True:
            asked = perf_counter_ns()
            async with locks(name):
                self._enter(name, asked)
                if self._hold:
                    await asyncio.sleep(self._hold)
                self._inside.discard(name)
            if perf_counter_ns() - self._started >= self._length:
                return

    def answer(self) -> dict[str, Any]:
        return {
            "seconds": (perf_counter_ns() - self._started) / 1e9,
            "cycles": len(self._waits),
            "violations": self._violations,
            "waits": Counter(int(100 * math.log1p(wait)) for wait in self._waits),
        }


class Worker:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._clients = AsyncExitStack()
        self._locks: dict[tuple[str, str, str], Locks] = {}

    async def _open(self, library: str, style: str, address: str) -> Locks:
        if library == "lockbroker" and style == "async":
            return (await self._clients.enter_async_context(lockbroker.AsyncClient(address))).lock
        if library == "lockbroker":
            return self._clients.enter_context(lockbroker.Client(address)).lock
        assert library == "redis-py" and redis.utils.HIREDIS_AVAILABLE
        host, port = address.split(":")
        # Without a socket timeout, no command pays for a timer.
        settings: dict[str, Any] = {"max_connections": 1024, "socket_timeout": None, "protocol": 2}
        client: redis.Redis | redis.asyncio.Redis
        if style == "async":
            client = redis.asyncio.Redis(host=host, port=int(port), **settings)
            self._clients.push_async_callback(client.aclose)
        else:
            client = self._clients.enter_context(redis.Redis(host, int(port), **settings))
        return lambda name: client.lock(name, LEASE_SECONDS, POLL_SECONDS, thread_local=False)

    def run(self, job: dict[str, str]) -> dict[str, Any]:
        key = (job["library"], job["style"], job["addresses"])
        if key not in self._locks:
            self._locks[key] = self._loop.run_until_complete(self._open(*key))
        run = Run(job)
        if job["style"] == "async":
            return self._loop.run_until_complete(run_tasks(run, self._locks[key]))
        return run_threads(run, self._locks[key])

    def close(self) -> dict[str, Any]:
        self._loop.run_until_complete(self._clients.aclose())
        self._locks.clear()
        return {}


async def run_tasks(run: Run, locks: Locks) -> dict[str, Any]:
    run.start()
    await asyncio.gather(*(run.call_async(locks, name) for name in run.names))
    return run.answer()


def run_threads(run: Run, locks: Locks) -> dict[str, Any]:
    gate = threading.Barrier(len(run.names), run.start)

    def call(name: str) -> None:
        gate.wait()
        run.call(locks, name)

    with ThreadPoolExecutor(len(run.names)) as threads:
        list(threads.map(call, run.names))
        return run.answer()


def main() -> None:
    worker = Worker()
    for line in sys.stdin:
        verb, *fields = line.split()
        job = dict(field.split("=", 1) for field in fields)
        print(json.dumps(worker.close() if verb == "close" else worker.run(job)), flush=True)


if __name__ == "__main__":
    main()
