"""Draws each comparison with a peer as a bar that starts at parity: wins go right, losses left."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from tests.bench.model import RATE, Result, Row, is_ours
from tests.bench.report import number, subject

WIDTH, TOP, LINE = 1090, 86, 17
PLOT_LEFT, PLOT_RIGHT = 370, 770
INK, FAINT, RULE = "#1f2328", "#59636e", "#d1d9e0"
FASTER, SLOWER = "#2f6fb7", "#d9730d"


@dataclass(frozen=True)
class Bar:
    """`advantage` and `goal` are above 1 where we are ahead, whichever way the metric runs."""

    label: str
    rival: str
    advantage: float
    goal: float
    met: bool


def bars(rows: Sequence[Row], results: Mapping[str, Result]) -> Iterator[Bar]:
    for row in rows:
        for verdict in row.verdicts(results[row.name].figures):
            if verdict.rival is None or is_ours(verdict.rival):
                continue
            target = verdict.target
            detail = subject(verdict).removesuffix(RATE).removesuffix(": ")
            label = f"{row.title} ({detail})" if detail else row.title
            if target.at_least is not None:
                yield Bar(label, verdict.rival, verdict.measured, target.at_least, verdict.met)
            elif target.at_most is not None:
                advantage, goal = 1 / verdict.measured, 1 / target.at_most
                yield Bar(label, verdict.rival, advantage, goal, verdict.met)


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def line(x: float, top: float, bottom: float, colour: str, width: float = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def draw(rows: Sequence[Row], results: Mapping[str, Result]) -> str:
    shown = list(bars(rows, results))
    powers = [math.log2(value) for bar in shown for value in (bar.advantage, bar.goal)]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([1, *powers]))
    bottom = TOP + LINE * len(shown)
    faint = f'fill="{FAINT}"'

    def x(ratio: float) -> float:
        return PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * (math.log2(ratio) - low) / (high - low)

    parts = [
        f'<rect width="{WIDTH}" height="{bottom + 30}" fill="white"/>',
        text(16, 26, "lockbroker against the best peer of each workload", style='font-size="16"'),
        text(
            16,
            46,
            "How many times better: blue is ahead, orange is behind, and the black mark is the"
            " target. Cycles per second unless stated; log scale.",
            style=faint,
        ),
    ]
    for power in range(low, high + 1):
        tick = f"{2**power}×" if power >= 0 else f"1/{2**-power}"
        parts.append(line(x(2**power), TOP - 4, bottom, FAINT if power == 0 else RULE))
        parts += [text(x(2**power), y, tick, "middle", faint) for y in (TOP - 10, bottom + 16)]
    for index, bar in enumerate(shown):
        top = TOP + LINE * index
        left, right = sorted((x(1), x(bar.advantage)))
        colour = FASTER if bar.advantage >= 1 else SLOWER
        parts += [
            text(PLOT_LEFT - 10, top + 12, bar.label, "end"),
            f'<rect x="{left:.1f}" y="{top + 3}" width="{right - left:.1f}" height="11"'
            f' fill="{colour}"/>',
            line(x(bar.goal), top + 1, top + 16, INK, 2),
            text(PLOT_RIGHT + 48, top + 12, f"{number(bar.advantage)}×", "end"),
            text(PLOT_RIGHT + 56, top + 12, bar.rival, style=faint),
        ]
        if not bar.met:
            parts.append(text(WIDTH - 12, top + 12, "missed", "end", 'font-weight="bold"'))
    size = f'width="{WIDTH}" height="{bottom + 30}" viewBox="0 0 {WIDTH} {bottom + 30}"'
    font = f'font-family="Helvetica, Arial, sans-serif" font-size="11" fill="{INK}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *parts, "</svg>\n"]
    )
