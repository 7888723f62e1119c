"""One run: a stage, a seeded series of faults, and the verdict."""

import contextlib
import io
import itertools
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import redis

from tests.faults import checker, workload
from tests.faults.kinds import AFTER_RECOVERY, FAULTS
from tests.faults.stage import Stage

# The share of faults that strike while the system is still recovering from the last.
_HASTE = 0.25
_MOST_RIGS = 4


@dataclass(frozen=True)
class Plan:
    """A run goes on until it has had both its `faults` and its `grants`, or a stall."""

    topology: str
    seed: str
    faults: int
    grants: int = 0
    lease: float | None = 2
    kinds: tuple = ()  # by default, all that apply to the topology
    program: str = "lockbroker"
    set_nx: bool = False
    keep_logs_in: Path | None = None  # if something went wrong

    @property
    def logs(self):
        return self.keep_logs_in / f"{self.topology}-{self.seed}"


@dataclass
class Outcome:
    plan: Plan
    faults: Counter = field(default_factory=Counter)
    grants: int = 0
    contended: int = 0
    lost_holds: Counter = field(default_factory=Counter)  # by the faults that should lose none
    broken_rigs: list = field(default_factory=list)  # how Redis itself failed, each time
    slowest_recovery: tuple = (0, "")  # seconds from a healing to progress, and the fault
    violations: list = field(default_factory=list)
    errors: list = field(default_factory=list)  # crashes, and failures of the harness itself
    timeline: list = field(default_factory=list)

    def describe_trouble(self, most=5):
        """Empty if there was none."""
        lines = [
            f"{violation.kind} after {self._faults_before(violation.at)}: {violation.text}"
            for violation in self.violations[:most]
        ]
        return "\n".join(lines + self.errors)

    def _faults_before(self, moment):
        return ", ".join([f"{kind} at {at:.3f}" for at, kind in self.timeline if at <= moment][-3:])


class RedisStaysDownError(Exception):
    """No broker could make progress: Redis Cluster can stay down after a failover."""


def _draw_faults(plan):
    """Each kind once in every round, so that all are drawn equally often."""
    kinds = list(plan.kinds or FAULTS[plan.topology])
    for round in itertools.count():
        random = Random(f"{plan.seed} {round}")
        for kind in random.sample(kinds, len(kinds)):
            yield kind, Random(random.random())


def _await_progress(stage, outcome, names):
    healed_at = time.monotonic()
    clients = [client.name for client in stage.clients]
    if not outcome.plan.set_nx:
        names = names + [name for client in clients for name in workload.private_names(client)]
    progress = checker.Progress(healed_at, clients, names)
    deadline = healed_at + 40 + 10 * stage.lease
    while not progress.see(stage.history.read()) and time.monotonic() < deadline:
        time.sleep(workload.BEAT)
    if progress.violations() and not stage.rig.is_settled():
        raise RedisStaysDownError
    outcome.violations += progress.violations()
    return time.monotonic() - healed_at


def _await_grants(stage, count):
    """Lets the clients work undisturbed for a while, if that is what it takes to reach `count`."""
    deadline = time.monotonic() + 10
    while stage.history.grants < count and time.monotonic() < deadline:
        time.sleep(workload.BEAT)
        stage.history.read()


def _strike(stage, plan, outcome):
    brief = [] if plan.set_nx else workload.brief_names(stage.semaphores)
    _await_progress(stage, outcome, brief)
    recovered = True
    grants = plan.grants - outcome.grants
    draws = itertools.islice(enumerate(_draw_faults(plan)), outcome.faults.total(), None)
    for done, (kind, random) in draws:
        if outcome.violations or stage.violations:
            return
        if done >= plan.faults and stage.history.grants >= grants:
            break
        if kind in AFTER_RECOVERY and not recovered:
            _await_progress(stage, outcome, brief)
        stage.note(kind)
        FAULTS[plan.topology][kind](stage, random)
        outcome.faults[kind] += 1
        if recovered := random.random() >= _HASTE:
            recovery = _await_progress(stage, outcome, brief)
            outcome.slowest_recovery = max(outcome.slowest_recovery, (recovery, kind))
            time.sleep(random.uniform(0.1, 0.5))
            share = min(1, (done + 1) / max(plan.faults, 1))
            _await_grants(stage, plan.grants * share - outcome.grants)
    if not plan.set_nx:
        _await_progress(stage, outcome, brief + workload.LONG + workload.FIXED)


def _find_errors(stage):
    for name, process in stage.processes.items():
        if not process.running:
            yield f"{name} is not running:\n{process.log[-2000:]}"
    for client in stage.clients:
        yield from {line for line in client.log.splitlines() if line.startswith("unexpected")}


def _keep_logs(stage, outcome, folder):
    folder.mkdir(parents=True, exist_ok=True)
    logs = {name: process.log for name, process in stage.processes.items()} | stage.visitors_logs
    for name, log in logs.items():
        (folder / f"{name}.log").write_text(log)
    (folder / "holds.txt").write_text("".join(f"{hold}\n" for hold in stage.history.holds))
    to_wall_clock = time.time() - time.monotonic()
    (folder / "faults.txt").write_text(
        "".join(
            f"{at:.3f} ({time.strftime('%T', time.localtime(at + to_wall_clock))}) {kind}\n"
            for at, kind in outcome.timeline
        )
    )


def _run_on_new_servers(plan, outcome):
    with Stage(plan.topology, plan.seed, plan.lease, plan.program, plan.set_nx) as stage:
        try:
            _strike(stage, plan, outcome)
        # On a busy machine, Sentinel can fail over unasked. That cuts the connections of the fault
        # in progress, or leaves it writing to a replica. A Redis that died is still an error.
        except (RedisStaysDownError, redis.ConnectionError, redis.ReadOnlyError):
            outcome.broken_rigs.append(traceback.format_exc())
        except Exception:  # what was held so far is still worth checking
            outcome.errors.append(traceback.format_exc())
        outcome.errors += _find_errors(stage)
        stage.history.read()
        outcome.timeline += stage.timeline
        outcome.lost_holds.update(stage.lost_holds)
        outcome.violations += stage.violations + checker.check(stage.history.holds)
        grants, contended = checker.count_grants(stage.history.holds)
        outcome.grants += grants
        outcome.contended += contended
        if plan.keep_logs_in and (outcome.describe_trouble() or stage.lost_holds.total()):
            _keep_logs(stage, outcome, plan.logs)


def run(plan, outcome=None):
    outcome = outcome or Outcome(plan)
    for attempt in range(_MOST_RIGS):
        _run_on_new_servers(plan, outcome)
        if len(outcome.broken_rigs) == attempt or outcome.describe_trouble():
            return outcome
    outcome.errors.append(f"Redis kept failing by itself:\n{outcome.broken_rigs[-1]}")
    return outcome


def run_quietly(plan):
    """As `run`, but prints no logs, and returns a failure to start or stop as an error."""
    outcome = Outcome(plan)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            run(plan, outcome)
    except Exception:
        outcome.errors.append(traceback.format_exc())
    return outcome
