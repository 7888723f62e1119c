"""The tables of the docs and the README, and how they get there."""

import re
from collections.abc import Iterator, Mapping, Sequence

from tests.bench.model import OURS, P99, RATE, Figures, Result, Row, best, is_ours, medians
from tests.bench.report import Table, conditions, number
from tests.bench.rows import SECTIONS, pods
from tests.support import ROOT

PAGES = [ROOT / "docs/benchmarks.md", ROOT / "README.md", ROOT / "docs/operations.md"]
# A page asks for a table with <!-- bench:NAME --> and <!-- /bench -->.
SLOT = re.compile(r"(<!-- bench:([\w-]+) -->).*?(<!-- /bench -->)", re.DOTALL)

Line = dict[str, str]
"""Cells by column."""


def beside(ours: float, theirs: float) -> str:
    """Our figure, and in brackets its ratio to theirs."""
    return f"{number(ours)} ({number(float(f'{ours / theirs:.2g}'))}×)" if theirs else number(ours)


def headline_lines(rows: Sequence[Row], results: Mapping[str, Result]) -> Iterator[Line]:
    for row in rows:
        figures = results[row.name].figures if row.name in results else {}
        for headline in row.headlines:
            values = medians(figures, headline.metric)
            if not values.keys() >= {headline.contender, *headline.against}:
                continue
            variant = headline.contender.removeprefix(OURS).removeprefix(", ")
            ours = values[headline.contender]
            line = {
                "Workload": f"{row.title}, {variant}" if variant else row.title,
                "Measure": headline.metric,
                OURS: number(ours),
            }
            if headline.against:
                rival = best(figures, headline.metric, headline.against)
                line[OURS] = beside(ours, values[rival])
                line |= {"Compared with": rival, "Its figure": number(values[rival])}
            yield line


def fastest_peer(figures: Figures) -> str:
    """Of those that wait for their unlock, as our callers do."""
    peers = [name for name in figures if not is_ours(name) and not name.endswith(pods.UNAWAITED)]
    return best(figures, RATE, peers)


def pod_line(case: pods.Case, figures: Figures, metric: str = RATE) -> Line:
    values, rival = medians(figures, metric), fastest_peer(figures)
    line = {"Client": case.language.title(), "Workload": case.title}
    for column, name in (("Plain", pods.PLAIN), ("Sticky", pods.STICKY)):
        line[column] = beside(values[name], values[rival])
    return line | {"Fastest peer": rival, "Its figure": number(values[rival])}


def java_line(case: pods.Case, figures: Figures) -> Line:
    line = pod_line(case, figures)
    rival = line["Fastest peer"]
    unawaited = f"{rival}, {pods.UNAWAITED}"
    return {
        **{column: line[column] for column in ("Workload", "Plain", "Sticky")},
        rival: line["Its figure"],
        unawaited: number(medians(figures, RATE)[unawaited]),
    }


def as_table(lines: Sequence[Line]) -> Table:
    heading = list(dict.fromkeys(column for line in lines for column in line))
    return [heading, *([line.get(column, "") for column in heading] for line in lines)]


def tables(results: Mapping[str, Result]) -> dict[str, Table]:
    """By the name of its slot, each table that has something to show."""

    def raced(cases: Sequence[pods.Case]) -> list[tuple[pods.Case, Figures]]:
        done = [(case, results[case.name].figures) for case in cases if case.name in results]
        return [(case, figures) for case, figures in done if not all(map(is_ours, figures))]

    hot = [case for case in (*pods.JAVA, *pods.OTHERS) if case.workload.is_hot]
    lines = {
        "java": [java_line(*each) for each in raced(pods.JAVA)],
        "more-java": [java_line(*each) for each in raced(pods.MORE_JAVA)],
        "other-clients": [pod_line(*each) for each in raced(pods.OTHERS)],
        "waits": [pod_line(*each, P99) for each in raced(hot)],
        **{slot: list(headline_lines(rows, results)) for slot, rows in SECTIONS.items()},
    }
    return {slot: as_table(each) for slot, each in lines.items() if each}


def as_markdown(table: Table) -> str:
    heading, *lines = table
    return "\n".join(
        f"| {' | '.join(line)} |" for line in [heading, ["---"] * len(heading), *lines]
    )


def published(page: str, results: Mapping[str, Result]) -> str:
    """The page with its slots filled. One for which nothing was measured stays as it is."""
    texts = {slot: as_markdown(table) for slot, table in tables(results).items()}
    texts["conditions"] = conditions(results.values())

    def fill(slot: re.Match[str]) -> str:
        return f"{slot[1]}\n\n{texts[slot[2]]}\n\n{slot[3]}" if slot[2] in texts else slot[0]

    return SLOT.sub(fill, page)


def publish(results: Mapping[str, Result]) -> None:
    for page in PAGES:
        page.write_text(published(page.read_text(), results))
