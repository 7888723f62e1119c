"""The benchmark's own logic: arithmetic, publishing, and that its exclusion check can fail."""

import math
from collections import Counter
from contextlib import closing

import pytest
from redis import Redis as RedisClient

from tests.bench import pages, results
from tests.bench.model import OURS, P50, P99, RATE, STORE_CPU, Headline, Result, Row
from tests.bench.race import Contender, ExclusionError, race, wait_figures
from tests.bench.rows import ROWS, SECTIONS, pods
from tests.bench.stage import DelayProxy, Options, Stage, round_trip_ms
from tests.bench.workers import Crew, Job
from tests.support import HOST

FIGURES = {
    OURS: {RATE: [90, 100, 500], STORE_CPU: [4]},
    "slow": {RATE: [10], STORE_CPU: [5]},
    "fast": {RATE: [200], STORE_CPU: [8]},
}
RESULT = Result(FIGURES, rounds=3, seconds=1, delay_error_ms=None, machine="a machine")


def test_a_headline_stands_beside_the_best_peer():
    headlines = [Headline(metric, against=["slow", "fast"]) for metric in (RATE, STORE_CPU)]
    row = Row("row", "Row", None, [*headlines, Headline(RATE, against=["absent"])])
    assert pages.as_table(list(pages.headline_lines([row], {"row": RESULT})))[1:] == [
        ["Row", RATE, "100 (0.5×)", "fast", "200"],
        ["Row", STORE_CPU, "4 (0.8×)", "slow", "5"],
    ]


def test_percentiles_come_from_the_histogram():
    one_ms, ten_ms = (int(100 * math.log(nanos)) for nanos in (1e6, 1e7))
    figures = wait_figures(Counter({ten_ms: 2, one_ms: 98}))
    assert figures == pytest.approx({P50: 1, P99: 10}, rel=0.01)


def test_results_merge_by_row(tmp_path):
    path = tmp_path / "results.json"
    newer = Result({}, rounds=1, seconds=1, delay_error_ms=1.0, machine="another")
    for name, result in [("a", RESULT), ("b", RESULT), ("a", newer)]:
        results.save(path, name, result)
    assert results.load(path) == {"a": newer, "b": RESULT}


def test_publishing_rewrites_only_the_tables_that_were_measured():
    rates = {pods.PLAIN: 50, pods.STICKY: 800, "Redisson": 100, f"Redisson, {pods.UNAWAITED}": 200}
    figures = {name: {RATE: [rate]} for name, rate in rates.items()}
    measured = {"pods-java-new": Result(figures, 1, 1, None, "a machine")}
    other = "<!-- bench:cache -->kept<!-- /bench -->"
    page = pages.published(f"<!-- bench:java -->stale<!-- /bench -->{other}", measured)
    assert "| A new name each time | 50 (0.5×) | 800 (8×) | 100 | 200 |" in page
    assert "stale" not in page and page.endswith(other)
    assert pages.published(page, measured) == page


def test_the_docs_have_a_slot_for_each_section():
    text = "".join(page.read_text() for page in pages.PAGES)
    assert {slot[2] for slot in pages.SLOT.finditer(text)} >= set(SECTIONS)


def test_rows_have_names_of_their_own():
    assert len({row.name for row in ROWS}) == len(ROWS)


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
