"""The benchmark's own logic: arithmetic, verdicts, and that its exclusion check can fail."""

import math
from collections import Counter
from contextlib import closing
from xml.etree import ElementTree

import pytest
from redis import Redis as RedisClient

from tests.bench import chart, report, results
from tests.bench.model import OURS, P50, P99, RATE, STORE_CPU, TAIL, Result, Row, Target
from tests.bench.race import Contender, ExclusionError, race, wait_figures
from tests.bench.rows import ROWS, SECTIONS
from tests.bench.stage import DelayProxy, Options, Stage, round_trip_ms
from tests.bench.workers import Crew, Job
from tests.support import HOST, ROOT

FIGURES = {
    OURS: {RATE: [90, 100, 500], STORE_CPU: [4]},
    "slow": {RATE: [10], STORE_CPU: [5]},
    "fast": {RATE: [200], STORE_CPU: [8]},
}
RESULT = Result(FIGURES, rounds=3, seconds=1, added_ms=None, machine="a machine")


def test_a_target_is_judged_against_the_best_peer():
    rate = Target(RATE, at_least=2, against=["slow", "fast"]).judge(FIGURES)
    assert (rate.rival, rate.measured, rate.met) == ("fast", 0.5, False)
    cost = Target(STORE_CPU, at_most=0.8, against=["slow", "fast"]).judge(FIGURES)
    assert (cost.rival, cost.measured, cost.met) == ("slow", 0.8, True)


def test_a_target_whose_peer_did_not_run_has_no_verdict():
    assert Target(RATE, at_least=2, against=["slow", "absent"]).judge(FIGURES) is None


def test_percentiles_come_from_the_histogram():
    one_ms, ten_ms = (int(100 * math.log(nanos)) for nanos in (1e6, 1e7))
    figures = wait_figures(Counter({ten_ms: 2, one_ms: 98}))
    assert figures == pytest.approx({P50: 1, P99: 10, TAIL: 10 / 1.18}, rel=0.01)


def test_results_merge_by_row(tmp_path):
    path = tmp_path / "results.json"
    newer = Result({}, rounds=1, seconds=1, added_ms=1.0, machine="another")
    for name, result in [("a", RESULT), ("b", RESULT), ("a", newer)]:
        results.save(path, name, result)
    assert results.load(path) == {"a": newer, "b": RESULT}


def test_a_lost_row_is_published_as_lost():
    row = Row("lost", "Lost & found", None, [Target(RATE, at_least=2, against=["fast"])])
    sections = {"All": [row, Row("other", "Other", None)]}
    page = (ROOT / "docs/benchmarks.md").read_text()
    page = report.published(page, sections, {"lost": RESULT})
    assert "| Lost & found | cycles/s | 100 | fast | 200 | 0.5× | ≥ 2× | **missed** |" in page
    assert "Not measured: `other`." in page
    assert report.published(page, sections, {"lost": RESULT}) == page

    drawing = ElementTree.fromstring(chart.draw([row], {"lost": RESULT}))
    assert {"Lost & found", "0.5×", "missed"} <= {element.text for element in drawing}
    assert chart.SLOWER in {element.get("fill") for element in drawing}


def test_rows_have_names_of_their_own():
    assert len({row.name for row in ROWS}) == sum(map(len, SECTIONS.values()))


def test_the_proxy_delays_and_keeps_large_replies_whole(redis):
    value = bytes(range(256)) * 40_000
    with DelayProxy(redis.port, 5) as proxy:
        assert round_trip_ms(proxy.port) >= 5
        with RedisClient(HOST, proxy.port) as client:
            client.set("bench:large", value)
            assert client.getdel("bench:large") == value


def test_locks_that_do_not_exclude_each_other_are_caught_across_processes():
    with closing(Crew()) as crew, Stage(crew, Options(rounds=1, seconds=1)) as stage:
        stores = [stage.redis(), stage.redis()]
        addresses = ",".join(stage.broker(store).address for store in stores)
        job = Job("lockbroker", addresses, callers=2, hold_ms=300)
        with pytest.raises(ExclusionError):
            race(stage, Contender(OURS, "cpp", job, stores[0], processes=2))
