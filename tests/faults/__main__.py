"""The soak: runs rigs side by side under seeded faults, and prints what happened."""

import argparse
import math
import multiprocessing
import os
import secrets
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
sys.path.append(str(Path(__file__).resolve().parents[2] / "client/python/src"))

from tests.faults.kinds import FAULTS
from tests.faults.run import Plan, run_quietly
from tests.support import ROOT

# About how fast each grants under faults. Shared out so, the grants take all equally long.
PACE = {"standalone": 5, "sentinel": 4, "cluster": 4, "redlock": 2, "one-shard": 5}


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.faults", description=__doc__)
    add = parser.add_argument
    add("--topology", nargs="+", choices=FAULTS, default=list(FAULTS), help="default: all")
    add("--seed", default=secrets.token_hex(4), help="default: a random one")
    add("--faults", type=int, default=20, help="at least so many in all")
    add("--grants", type=int, default=0, help="at least so many in all")
    add("--rigs", type=int, default=1, help="how many of each topology run side by side")
    add("--jobs", type=int, help="at most so many rigs at once (default: all)")
    add("--lease", type=float, default=2, help="the middle broker's, in seconds (default: 2)")
    add("--stock", action="store_true", help="the default lease and Redis's stock timers")
    add("--kind", nargs="+", default=[], help="only these kinds of fault")
    add("--program", default="lockbroker", help="the broker to run, from $LOCKBROKER_BIN")
    add("--set-nx", action="store_true", help="clients lock by SET NX; standalone only")
    add("--logs", type=Path, default=ROOT / "build/faults", help="where a failed run's logs go")
    arguments = parser.parse_args()
    for topology in arguments.topology:
        if unknown := set(arguments.kind) - set(FAULTS[topology]):
            parser.error(f"{topology} has no {unknown}; it has {', '.join(FAULTS[topology])}")
    if arguments.set_nx and arguments.topology != ["standalone"]:
        parser.error("--set-nx needs --topology standalone")
    return arguments


def make_plans(arguments):
    """Shares the faults out so that every kind, on every topology, is drawn equally often."""
    kinds = {topology: len(arguments.kind or FAULTS[topology]) for topology in arguments.topology}
    rounds = arguments.faults / sum(kinds.values()) / arguments.rigs
    rounds = math.ceil(rounds) if rounds > 1 else rounds
    grants = arguments.grants / sum(PACE[topology] for topology in kinds) / arguments.rigs
    return [
        Plan(
            topology,
            f"{arguments.seed}.{rig}",
            faults=math.ceil(rounds * count),
            grants=math.ceil(grants * PACE[topology]),
            lease=None if arguments.stock else arguments.lease,
            kinds=tuple(arguments.kind),
            program=arguments.program,
            set_nx=arguments.set_nx,
            keep_logs_in=arguments.logs,
        )
        for topology, count in kinds.items()
        for rig in range(arguments.rigs)
    ]


def print_table(outcomes, topologies):
    columns = {each: [o for o in outcomes if o.plan.topology == each] for each in topologies}
    columns["all"] = outcomes

    def row(title, cell):
        print(f"{title:<30}", *(f"{cell(column):>11}" for column in columns.values()))

    def faults(column):
        return sum((outcome.faults for outcome in column), Counter())

    def total(column, name):
        return sum(getattr(outcome, name) for outcome in column)

    print(" " * 30, *(f"{title:>11}" for title in columns))
    for kind in sorted(faults(outcomes)):
        row(kind, lambda column, kind=kind: faults(column)[kind] or "-")
    row("faults", lambda column: faults(column).total())
    row("grants", lambda column: total(column, "grants"))
    row("contended", lambda c: f"{total(c, 'contended') / max(total(c, 'grants'), 1):.0%}")
    for kind in sorted({kind for outcome in outcomes for kind in outcome.lost_holds}):
        row(f"lost by {kind}", lambda c, kind=kind: sum(each.lost_holds[kind] for each in c))
    row("Redis failed by itself", lambda c: sum(len(outcome.broken_rigs) for outcome in c))
    row("violations", lambda column: sum(len(outcome.violations) for outcome in column))


def run_all(plans, jobs):
    """Prints a rig's trouble as soon as that rig ends, since the others may go on for an hour."""
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        runs = [pool.submit(run_quietly, plan) for plan in plans]
        for outcome in (run.result() for run in as_completed(runs)):
            if trouble := outcome.describe_trouble():
                print(f"{outcome.plan.logs}:\n{trouble}\n", flush=True)
    return [run.result() for run in runs]


def main():
    arguments = parse_arguments()
    print(f"seed {arguments.seed}", flush=True)
    plans, started = make_plans(arguments), time.monotonic()
    outcomes = run_all(plans, arguments.jobs or len(plans))
    print_table(outcomes, arguments.topology)
    slowest = max(outcomes, key=lambda outcome: outcome.slowest_recovery)
    seconds, kind = slowest.slowest_recovery
    print(f"slowest recovery {seconds:.1f} s, from {kind} on {slowest.plan.topology}")
    print(f"took {time.monotonic() - started:.0f} s")
    return 1 if any(outcome.describe_trouble() for outcome in outcomes) else 0


if __name__ == "__main__":
    sys.exit(main())
