"""The worker programs, one for each language, and the protocol that drives them.

A worker reads one command a line, `VERB field=value ...`, with every field of `Job`, and answers
each with one line of JSON. It exits on any error, and when its input ends.

    run       Every caller locks and unlocks until `seconds` have passed, and at least once.
              Answers `cycles`, `seconds` (until the last release was confirmed), `violations`
              and `waits`: how many grants took t nanoseconds, by floor(100 ln t).
              The JVM adds `compiling_ms`, the time that its compiler worked meanwhile.
    close     Drops the clients, which are otherwise kept from one command to the next.
    park      (C++, Go) Every caller takes its lock and keeps it.
    unpark    (C++, Go) Releases those. Answers how many were `lost`.
    watch     (Go) Every caller watches one lock. Answers as `run` does, where a wait lasts
              from asking for the lock until the last watcher has seen its holder.
    stampede  (Java) Every caller asks for one missing key, whose load takes `hold_ms`.
              Answers `loads`, and `seconds` from the end of the load until all have the value.
"""

import functools
import json
import os
import select
import subprocess
import sys
from collections.abc import Hashable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tests.support import BIN, ROOT, Closing, spawn

BUILD = ROOT / "build/bench"
ANSWER_SECONDS = 120
ENDLESS = 2**30  # so many names that none comes twice

JVM = ["java", "-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch"]
COMMANDS: dict[str, list[str | Path]] = {
    "cpp": [BIN / "bench_worker"],
    "go": [BUILD / "go/worker"],
    "java": [*JVM, f"@{BUILD}/java/arguments", "bench.Worker"],
    "node": ["node", BUILD / "node/worker.mjs"],
    "python": [sys.executable, ROOT / "tests/bench/python/worker.py"],
    "spring": [*JVM, f"@{BUILD}/spring/arguments", "bench.SpringWorker"],
}


@dataclass(frozen=True)
class Job:
    library: str
    # Comma-separated. Each gets a client of its own, and the callers are dealt out among them.
    addresses: str
    callers: int = 1
    style: str = "threads"  # or "async"
    # Among all processes, caller i takes the lock `prefix` + str(n % names), where n is i in its
    # first cycle and grows by `all_callers` in each. In C++ it keeps to its first name.
    names: int = 1
    first_caller: int = 0
    all_callers: int = 0
    zipf: int = 0  # (Java) each cycle draws its name instead, the nth with a weight of 1/n
    prefix: str = "lock:inventory:item_"
    seconds: float = 0
    hold_ms: float = 0
    readers: float = 0  # the percentage of cycles that take the lock shared
    sticky: int = 0
    retry_ms: int = 1  # the pause of a peer that polls
    unawaited: int = 0  # (Redisson) the caller goes on before its unlock is answered
    capacity: int = 0  # if set, the lock is a semaphore
    reentrant: int = 0
    width: int = 1  # names in each acquire
    ca: str = ""
    # A file that C++, Go and Java workers map, with a 64-byte slot for each name, in which they
    # count who is inside the lock. Names wrap around it, so a job with more names than slots needs
    # a number of callers that divides the slots. Node and Python count in their own memory.
    guard: str = ""


class WorkerError(Exception):
    pass


@functools.cache
def build(language: str) -> None:
    if language != "cpp":  # CMake builds that one.
        subprocess.run([ROOT / "tests/bench/dev.sh", "build", language], check=True)


class Worker(Closing):
    def __init__(self, language: str) -> None:
        build(language)
        self.language = language
        self.compiled: set[Hashable] = set()  # what it is warm for
        paths = os.pathsep.join(map(str, [ROOT / "client/python/src", BUILD / "python"]))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = spawn(COMMANDS[language], {"PYTHONPATH": paths}, **pipes)

    def send(self, verb: str, job: Job) -> None:
        whole = replace(job, all_callers=job.all_callers or job.callers)
        fields = (f"{name}={value}" for name, value in asdict(whole).items())
        print(verb, *fields, file=self.process.stdin, flush=True)

    def receive(self) -> dict[str, Any]:
        if not select.select([self.process.stdout], [], [], ANSWER_SECONDS)[0]:
            raise WorkerError(f"the {self.language} worker gave no answer in {ANSWER_SECONDS} s")
        line = self.process.stdout.readline()
        if not line:
            raise WorkerError(f"the {self.language} worker exited with {self.process.wait()}")
        answer: dict[str, Any] = json.loads(line)
        return answer

    def ask(self, verb: str, job: Job) -> dict[str, Any]:
        self.send(verb, job)
        return self.receive()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


class Crew:
    """Workers that live from row to row, so that a JVM is warmed up only once."""

    def __init__(self) -> None:
        self._workers: dict[tuple[str, int], Worker] = {}

    def worker(self, language: str, index: int = 0) -> Worker:
        if (language, index) not in self._workers:
            self._workers[language, index] = Worker(language)
        return self._workers[language, index]

    def close_clients(self) -> None:
        for worker in self._workers.values():
            worker.send("close", Job("", ""))
        for worker in self._workers.values():
            worker.receive()

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()
