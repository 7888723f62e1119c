"""What a row of the benchmark is: something to measure, and the targets that it is held to."""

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
TAIL = "p99 / mean"
CLIENT_CPU = "client µs"
BROKER_CPU = "broker µs"
STORE_CPU = "store µs"
SERVER_CPU = "broker + store µs"
PROXY_CPU = "proxy µs"


def is_ours(contender: str) -> bool:
    return contender.startswith(OURS)


def add_sample(figures: Figures, contender: str, sample: dict[str, float]) -> None:
    for metric, value in sample.items():
        figures.setdefault(contender, {}).setdefault(metric, []).append(value)


@dataclass(frozen=True)
class Target:
    """A bound on the median of one of our metrics.

    With `against`, the bound is on the ratio to the best of those contenders. It is met as well
    if our own figure reaches `enough`.
    """

    metric: str
    at_least: float | None = None
    at_most: float | None = None
    against: Sequence[str] = ()
    contender: str = OURS
    enough: float | None = None

    def judge(self, figures: Figures) -> Verdict | None:
        """None unless all that it names has been measured."""
        names = (self.contender, *self.against)
        if any(self.metric not in figures.get(name, {}) for name in names):
            return None
        medians = {name: median(figures[name][self.metric]) for name in names}
        if not self.against:
            return Verdict(self, medians[self.contender])
        best = max if self.at_least is not None else min
        rival = best(self.against, key=medians.__getitem__)
        return Verdict(self, medians[self.contender], rival, medians[rival])


@dataclass(frozen=True)
class Verdict:
    target: Target
    ours: float
    rival: str | None = None
    theirs: float = 1.0

    @property
    def measured(self) -> float:
        return self.ours / self.theirs

    @property
    def met(self) -> bool:
        target = self.target
        if target.enough is not None and self.ours >= target.enough:
            return True
        if target.at_least is not None:
            return self.measured >= target.at_least
        return target.at_most is not None and self.measured <= target.at_most


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    measure: Callable[[Stage], Figures]
    targets: Sequence[Target] = ()

    def verdicts(self, figures: Figures) -> list[Verdict]:
        return [verdict for target in self.targets if (verdict := target.judge(figures))]


@dataclass(frozen=True)
class Result:
    """A row's figures, with the conditions under which they were taken."""

    figures: Figures
    rounds: int
    seconds: float
    added_ms: float | None
    machine: str
