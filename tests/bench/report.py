"""Results as tables, for the terminal and for docs/benchmarks.md."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from statistics import median

from tests.bench import model
from tests.bench.model import OURS, Result, Row, Verdict

Table = list[list[str]]
"""The first line is the heading."""

# The metrics of a run that get a column. The rest appear where a target names them.
RUN_COLUMNS = [
    model.RATE,
    model.P50,
    model.P99,
    model.CLIENT_CPU,
    model.BROKER_CPU,
    model.STORE_CPU,
    model.PROXY_CPU,
]


def number(value: float) -> str:
    """To three significant digits, and never with an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:f}".rstrip("0").rstrip(".")


def with_spread(values: Sequence[float]) -> str:
    """The median, and half the range as a share of it."""
    middle = median(values)
    if len(values) == 1 or middle == 0:
        return number(middle)
    return f"{number(middle)} ±{(max(values) - min(values)) / 2 / abs(middle):.0%}"


def subject(verdict: Verdict) -> str:
    """What the target is about, leaving out what goes without saying."""
    variant = verdict.target.contender.removeprefix(OURS).removeprefix(", ")
    return f"{variant}: {verdict.target.metric}" if variant else verdict.target.metric


def bound(verdict: Verdict) -> str:
    target = verdict.target
    sign, limit = ("≥", target.at_least) if target.at_least is not None else ("≤", target.at_most)
    text = f"{sign} {limit:g}{'×' if verdict.rival else ''}"
    return f"{text}, or {number(target.enough)}" if target.enough else text


def measured(verdict: Verdict) -> str:
    return number(verdict.measured) + ("×" if verdict.rival else "")


def target_table(rows: Sequence[Row], results: Mapping[str, Result]) -> Table:
    table = [["Workload", "Measure", "Ours", "Against", "Theirs", "Result", "Target", ""]]
    for row in rows:
        for verdict in row.verdicts(results[row.name].figures):
            theirs = [verdict.rival, number(verdict.theirs)] if verdict.rival else ["", ""]
            outcome = [measured(verdict), bound(verdict), "met" if verdict.met else "**missed**"]
            table.append([row.title, subject(verdict), number(verdict.ours), *theirs, *outcome])
    return table


def columns(result: Result) -> list[str]:
    metrics = dict.fromkeys(metric for samples in result.figures.values() for metric in samples)
    return RUN_COLUMNS if model.RATE in metrics else list(metrics)


def figure_tables(rows: Sequence[Row], results: Mapping[str, Result]) -> Iterator[Table]:
    """One table for each stretch of rows that have the same columns."""
    for metrics, alike in groupby(rows, lambda row: columns(results[row.name])):
        table = [["Row", "Contender", *metrics]]
        for row in alike:
            label = f"`{row.name}`"
            for contender, samples in results[row.name].figures.items():
                cells = [with_spread(samples[m]) if m in samples else "" for m in metrics]
                table.append([label, contender, *cells])
                label = ""
        yield table


def as_text(table: Table) -> str:
    plain = [[cell.replace("**missed**", "MISSED").strip("`") for cell in line] for line in table]
    widths = [max(map(len, column)) for column in zip(*plain, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in plain)


def as_markdown(table: Table) -> str:
    heading, *lines = table
    return "\n".join(
        f"| {' | '.join(line)} |" for line in [heading, ["---"] * len(heading), *lines]
    )


def conditions(results: Mapping[str, Result]) -> str:
    def listed(values: set[str]) -> str:
        return " or ".join(sorted(values))

    machines = listed({result.machine for result in results.values()})
    runs = listed({f"{result.rounds} × {result.seconds:g} s" for result in results.values()})
    text = f"Measured on {machines}, with {runs} for each contender."
    if added := [result.added_ms for result in results.values() if result.added_ms is not None]:
        text += f" The delay that was really added was {min(added):.2f} to {max(added):.2f} ms."
    return text


def score(rows: Sequence[Row], results: Mapping[str, Result]) -> str:
    verdicts = [verdict for row in rows for verdict in row.verdicts(results[row.name].figures)]
    return f"{sum(verdict.met for verdict in verdicts)} of {len(verdicts)} targets are met."


def fill(page: str, marker: str, text: str) -> str:
    """Replaces what stands between <!-- marker --> and <!-- /marker -->."""
    pattern = re.compile(f"(<!-- {marker} -->).*?(<!-- /{marker} -->)", re.DOTALL)
    filled, count = pattern.subn(lambda match: f"{match[1]}\n\n{text}\n\n{match[2]}", page)
    if count != 1:
        raise ValueError(f"the page must have one pair of `{marker}` markers, and has {count}")
    return filled


def published(
    page: str, sections: Mapping[str, Sequence[Row]], results: Mapping[str, Result]
) -> str:
    every_row = [row for rows in sections.values() for row in rows]
    done = [row for row in every_row if row.name in results]
    summary = [f"{conditions(results)} {score(done, results)}"]
    if missing := [f"`{row.name}`" for row in every_row if row.name not in results]:
        summary.append(f"Not measured: {', '.join(missing)}.")
    summary.append("![Each comparison with a peer, and its target](benchmarks.svg)")
    summary.append(as_markdown(target_table(done, results)))

    details = []
    for title, rows in sections.items():
        if tables := list(figure_tables([row for row in rows if row.name in results], results)):
            details += [f"### {title}", *map(as_markdown, tables)]
    return fill(fill(page, "targets", "\n\n".join(summary)), "figures", "\n\n".join(details))
