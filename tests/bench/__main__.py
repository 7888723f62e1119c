"""Measures lockbroker and its peers side by side. docs/benchmarks.md has the method."""

import argparse
import resource
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from tests.bench import pages, report, results
from tests.bench.model import Result, Row, is_ours
from tests.bench.rows import ROWS
from tests.bench.stage import Options, Stage
from tests.bench.workers import BUILD, Crew


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", metavar="ROW", help="names or patterns, such as 'pods-go-*' '*-hot'")
    add("--skip", nargs="+", metavar="ROW", default=[], help="rows to leave out, likewise")
    add("--rounds", type=int, default=5, help="runs of each contender (default: %(default)s)")
    add("--seconds", type=float, default=0.3, help="length of a run (default: %(default)s)")
    add(
        "--warm-up",
        type=float,
        default=Options.warm_up,
        metavar="SECONDS",
        help="the most that a JVM gets with each new library (default: %(default)s)",
    )
    add(
        "--crowd",
        type=int,
        default=Options.crowd,
        metavar="TIMES",
        help="multiply the crowds of the rows fleet and waiters; save none",
    )
    add("--ours-only", action="store_true", help="compare with the peers' saved figures; save none")
    add("--smoke", action="store_true", help="only see that the rows work: tiny runs, none saved")
    add(
        "--forever",
        nargs="?",
        const="",
        metavar="CONTENDER",
        help="keep one row's first contender, or the one named, running for a profiler",
    )
    add("--results", type=Path, default=BUILD / "results.json", metavar="FILE")
    instead = parser.add_argument_group("instead of measuring").add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="name the rows")
    instead.add_argument("--report", action="store_true", help="show the saved results")
    instead.add_argument("--publish", action="store_true", help="write them into the docs")

    arguments = parser.parse_args()
    for pattern in [*(arguments.only or []), *arguments.skip]:
        if not matching([pattern]):
            parser.error(f"no row matches {pattern!r}; see --list")
    skipped = matching(arguments.skip)
    arguments.rows = [row for row in matching(arguments.only or ["*"]) if row not in skipped]
    if min(arguments.rounds, arguments.crowd) < 1 or not arguments.seconds > 0:
        parser.error("--rounds, --crowd and --seconds must be above zero")
    if arguments.forever is not None and len(arguments.rows) != 1:
        parser.error("--forever needs --only with one row")
    return arguments


def matching(patterns: Sequence[str]) -> list[Row]:
    return [row for row in ROWS if any(fnmatchcase(row.name, pattern) for pattern in patterns)]


def show_figures(rows: Sequence[Row], by_row: dict[str, Result]) -> None:
    for table in report.figure_tables(rows, by_row):
        print(report.as_text(table), end="\n\n", flush=True)


def show_summary(rows: Sequence[Row], by_row: dict[str, Result]) -> None:
    chosen = {row.name: by_row[row.name] for row in rows if row.name in by_row}
    for table in pages.tables(chosen).values():
        print(report.as_text(table), end="\n\n")
    if chosen:
        print(report.conditions(chosen.values()))


def measure(row: Row, crew: Crew, options: Options) -> Result:
    with Stage(crew, options) as stage:
        figures = row.measure(stage)
    return Result(figures, options.rounds, options.seconds, stage.delay_error_ms, results.machine())


def with_saved_peers(result: Result, saved: Result) -> Result:
    peers = {name: samples for name, samples in saved.figures.items() if not is_ours(name)}
    return replace(result, figures=result.figures | peers)


def measure_all(rows: Sequence[Row], options: Options, path: Path) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    saved, fresh = results.load(path), {}
    started = time.monotonic()
    with closing(Crew()) as crew:
        for row in rows:
            print(f"== {row.title} [{time.monotonic() - started:.0f} s]", flush=True)
            try:
                result = measure(row, crew, options)
            except Exception:
                traceback.print_exc()
                crew.close()
                continue
            if not (options.ours_only or options.smoke or options.crowd > 1):
                results.save(path, row.name, result)
            if options.ours_only and row.name in saved:
                result = with_saved_peers(result, saved[row.name])
            fresh[row.name] = result
            show_figures([row], fresh)
    show_summary(rows, fresh)
    print(f"It took {time.monotonic() - started:.0f} s.")
    if failed := [row.name for row in rows if row.name not in fresh]:
        sys.exit(f"These rows failed: {' '.join(failed)}")


def saved_results(path: Path) -> dict[str, Result]:
    saved = results.load(path)
    current = {row.name: saved[row.name] for row in ROWS if row.name in saved}
    if not current:
        sys.exit(f"{path} has no results; measure first")
    return current


def main() -> None:
    arguments = parse_arguments()
    if arguments.list:
        print(report.as_text([[row.name, row.title] for row in arguments.rows]))
    elif arguments.report:
        saved = saved_results(arguments.results)
        show_figures([row for row in arguments.rows if row.name in saved], saved)
        show_summary(arguments.rows, saved)
    elif arguments.publish:
        saved = saved_results(arguments.results)
        pages.publish(saved)
        if missing := [row.name for row in ROWS if row.name not in saved]:
            print("These rows have no saved result:", *missing)
    else:
        rounds, seconds = (1, 0.02) if arguments.smoke else (arguments.rounds, arguments.seconds)
        options = Options(
            rounds,
            seconds,
            arguments.ours_only,
            arguments.smoke,
            arguments.forever,
            arguments.warm_up,
            arguments.crowd,
        )
        measure_all(arguments.rows, options, arguments.results)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
