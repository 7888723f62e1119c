"""Runs contenders in turn, round after round, and measures each run."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tests.bench import model
from tests.bench.model import Figures, add_sample, is_ours
from tests.bench.stage import Stage, Store
from tests.bench.workers import ENDLESS, Job, Worker
from tests.support import Broker

WARM_UP_SECONDS = 0.25
# A JVM is warm once its compiler works for less than this share of a run.
SETTLED_SHARE = 0.1
SETTLING_SECONDS = 0.5
COMPILING = "% of time compiling"
PROBE_CALLERS = 6  # in each process


class ExclusionError(Exception):
    pass


@dataclass(frozen=True)
class Contender:
    """`job` is shared out, callers and addresses, among `processes` workers."""

    name: str
    language: str
    job: Job
    store: Store
    brokers: Sequence[Broker] = ()
    processes: int = 1
    is_lock: bool = True
    verb: str = "run"


def cpu_seconds(pid: int) -> float:
    """A process's user and system time, to the nanosecond; /proc has only hundredths."""
    return time.clock_gettime(~pid << 3 | 2)  # The clock that clock_getcpuclockid(3) gives.


def wait_figures(waits: Counter[int]) -> dict[str, float]:
    """Percentiles of a worker's histogram, to 1%."""
    total = waits.total()
    millis = {bucket: math.exp((bucket + 0.5) / 100) / 1e6 for bucket in sorted(waits)}

    def percentile(share: float) -> float:
        seen = 0
        for bucket, value in millis.items():
            seen += waits[bucket]
            if seen >= share * total:
                return value
        raise ValueError("nothing was granted")

    return {model.P50: percentile(0.5), model.P99: percentile(0.99)}


def compiling_share(answers: Sequence[dict[str, Any]]) -> float:
    """The share of its run for which the least warm JVM's compiler worked."""
    return float(max(answer["compiling_ms"] / 1000 / answer["seconds"] for answer in answers))


class Runner:
    def __init__(self, stage: Stage, contender: Contender) -> None:
        self._stage = stage
        self._contender = contender
        self._job = replace(contender.job, guard=str(stage.guard))
        self._runs = itertools.count()
        self.workers: list[Worker] = [
            stage.crew.worker(contender.language, index) for index in range(contender.processes)
        ]

    def pids(self) -> dict[str, list[int]]:
        """The processes that each CPU metric covers."""
        store = self._contender.store
        parts: dict[str, Sequence[Any]] = {
            model.CLIENT_CPU: self.workers,
            model.BROKER_CPU: self._contender.brokers,
            model.STORE_CPU: store.servers,
            model.PROXY_CPU: [store.proxy] if store.proxy else [],
        }
        return {metric: [p.process.pid for p in part] for metric, part in parts.items() if part}

    def _run(self, job: Job) -> list[dict[str, Any]]:
        count = len(self.workers)
        callers = job.callers // count
        if job.names == ENDLESS:
            job = replace(job, prefix=f"{job.prefix}{next(self._runs)}:")
        job = replace(job, callers=callers, all_callers=callers * count)
        for index, worker in enumerate(self.workers):
            addresses = ",".join(job.addresses.split(",")[index::count])
            share = replace(job, first_caller=index * callers, addresses=addresses)
            worker.send(self._contender.verb, share)
        try:
            answers = [worker.receive() for worker in self.workers]
        except Exception as error:
            error.add_note(f"The contender was {self._contender.name}.")
            raise
        if violations := sum(answer["violations"] for answer in answers):
            raise ExclusionError(f"{self._contender.name} let {violations} in while it was held")
        return answers

    def _settle(self, job: Job, most_seconds: float) -> None:
        for _ in range(math.ceil(most_seconds / SETTLING_SECONDS)):
            answers = self._run(replace(job, seconds=SETTLING_SECONDS))
            if compiling_share(answers) < SETTLED_SHARE:
                return

    def _is_new(self, code: Hashable) -> bool:
        """Whether a worker meets it for the first time."""
        new = any(code not in worker.compiled for worker in self.workers)
        for worker in self.workers:
            worker.compiled.add(code)
        return new

    def _warm_up_jvms(self) -> None:
        job, most_seconds = self._job, self._stage.options.warm_up
        library = (job.library, job.style)
        if self._is_new(library):
            # Many callers on distinct names give the compiler its profile soonest.
            self._settle(replace(job, callers=64, names=64, hold_ms=0, zipf=0), most_seconds)
        # Waiting for a lock runs other code, and less often.
        path = (*library, job.names < job.callers, job.readers > 0, job.unawaited, job.sticky)
        self._settle(job, most_seconds / (6 if self._is_new(path) else 24))

    def warm_up(self) -> None:
        if self._stage.options.smoke:
            self._run(self._job)
        elif self._contender.language in ("java", "spring"):
            self._warm_up_jvms()
        else:
            self._run(replace(self._job, seconds=WARM_UP_SECONDS))

    def probe(self) -> None:
        """Crowds one lock and lingers inside it, which callers on distinct names never do."""
        if self._contender.is_lock:
            crowd = replace(self._job, callers=PROBE_CALLERS * len(self.workers), names=1, zipf=0)
            readers = min(crowd.readers, 50)
            prefix = f"{crowd.prefix}probe:"
            self._run(replace(crowd, prefix=prefix, readers=readers, hold_ms=2, seconds=0))

    def measure(self) -> dict[str, float]:
        def cpu() -> dict[str, float]:
            return {metric: sum(map(cpu_seconds, pids)) for metric, pids in self.pids().items()}

        before = cpu()
        seconds = max(self._job.seconds, self._stage.options.seconds)
        answers = self._run(replace(self._job, seconds=seconds))
        after = cpu()

        cycles = sum(answer["cycles"] for answer in answers)
        waits: Counter[int] = Counter()
        for answer in answers:
            waits.update({int(bucket): count for bucket, count in answer["waits"].items()})
        costs = {metric: 1e6 * (after[metric] - before[metric]) / cycles for metric in after}
        if "compiling_ms" in answers[0]:
            costs[COMPILING] = 100 * compiling_share(answers)
        rate = cycles / max(answer["seconds"] for answer in answers)
        return {model.RATE: rate, **wait_figures(waits), **costs}


def interleaved(stage: Stage, names: Sequence[str]) -> Iterator[str]:
    """Each name once a round. Each round starts with the next, so that none is always first."""
    for number in range(stage.options.rounds):
        first = number % len(names)
        yield from (*names[first:], *names[:first])


def chosen(stage: Stage, *contenders: Contender) -> dict[str, Contender]:
    everybody = not stage.options.ours_only
    return {each.name: each for each in contenders if everybody or is_ours(each.name)}


def race(stage: Stage, *contenders: Contender) -> Figures:
    if stage.options.forever is not None:
        run_forever(stage, contenders, stage.options.forever)
    runners = {name: Runner(stage, each) for name, each in chosen(stage, *contenders).items()}
    for runner in runners.values():
        runner.warm_up()
    figures: Figures = {}
    for name in interleaved(stage, list(runners)):
        add_sample(figures, name, runners[name].measure())
    for runner in runners.values():
        runner.probe()
    return figures


def run_forever(stage: Stage, contenders: Sequence[Contender], part: str) -> None:
    matching = [contender for contender in contenders if part in contender.name]
    if not matching:
        raise SystemExit("The contenders are: " + "; ".join(each.name for each in contenders))
    runner = Runner(stage, matching[0])
    runner.warm_up()
    for metric, pids in runner.pids().items():
        print(f"{metric.split()[0]} pid:", *pids)
    while True:
        sample = runner.measure()
        print(
            *(f"{metric} {value:,.2f}" for metric, value in sample.items()), sep="   ", flush=True
        )
