"""What a row of the benchmark is: something to measure, and the figures to publish from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tests.bench.stage import Stage

Samples = dict[str, list[float]]
"""One value for each round, by metric."""

Figures = dict[str, Samples]
"""By contender."""

OURS = "lockbroker"

RATE = "cycles/s"
P50 = "p50 ms"
P99 = "p99 ms"
CLIENT_CPU = "client µs"
BROKER_CPU = "broker µs"
STORE_CPU = "store µs"
PROXY_CPU = "proxy µs"


def is_ours(contender: str) -> bool:
    return contender.startswith(OURS)


def add_sample(figures: Figures, contender: str, sample: dict[str, float]) -> None:
    for metric, value in sample.items():
        figures.setdefault(contender, {}).setdefault(metric, []).append(value)


def is_better_high(metric: str) -> bool:
    return metric.endswith("/s")


def medians(figures: Figures, metric: str) -> dict[str, float]:
    """By contender, for those that have the metric."""
    return {name: median(samples[metric]) for name, samples in figures.items() if metric in samples}


def best(figures: Figures, metric: str, among: Sequence[str]) -> str:
    choose = max if is_better_high(metric) else min
    return choose(among, key=medians(figures, metric).__getitem__)


@dataclass(frozen=True)
class Headline:
    """A figure for docs/benchmarks.md: our median, beside that of the best of `against`."""

    metric: str
    against: Sequence[str] = ()
    contender: str = OURS


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    measure: Callable[[Stage], Figures]
    headlines: Sequence[Headline] = ()


@dataclass(frozen=True)
class Result:
    """A row's figures, with the conditions under which they were taken."""

    figures: Figures
    rounds: int
    seconds: float
    delay_error_ms: float | None  # how far the delay proxy was from its stated delay
    machine: str
