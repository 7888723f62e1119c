"""Every figure of the results, as tables for the terminal."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from statistics import median

from tests.bench import model
from tests.bench.model import Result, Row

Table = list[list[str]]
"""The first line is the heading."""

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


def columns(result: Result) -> list[str]:
    metrics = dict.fromkeys(metric for samples in result.figures.values() for metric in samples)
    return list(dict.fromkeys([*RUN_COLUMNS, *metrics] if model.RATE in metrics else metrics))


def figure_tables(rows: Sequence[Row], results: Mapping[str, Result]) -> Iterator[Table]:
    """One table for each stretch of rows that have the same columns."""
    for metrics, alike in groupby(rows, lambda row: columns(results[row.name])):
        table = [["Row", "Contender", *metrics]]
        for row in alike:
            label = row.name
            for contender, samples in results[row.name].figures.items():
                cells = [with_spread(samples[m]) if m in samples else "" for m in metrics]
                table.append([label, contender, *cells])
                label = ""
        yield table


def as_text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in table)


def conditions(results: Collection[Result]) -> str:
    def listed(values: set[str]) -> str:
        return " or ".join(sorted(values))

    machines = listed({result.machine for result in results})
    runs = listed({f"{result.rounds} rounds of {result.seconds:g} s" for result in results})
    text = f"Measured on {machines}, in {runs}."
    if errors := [abs(result.delay_error_ms) for result in results if result.delay_error_ms]:
        text += f" The measured delay to Redis was within {max(errors):.2f} ms of the stated one."
    return text
