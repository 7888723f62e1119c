"""The checker sees the prober's long holds, and notices one that is back after its release."""

from random import Random

import pytest

from tests.faults.checker import check
from tests.faults.history import History, Journal
from tests.faults.prober import Prober
from tests.support import PATIENCE


@pytest.fixture
def prober(broker, tmp_path):
    return Prober(Journal(tmp_path / "prober.journal"), [broker], PATIENCE)


@pytest.mark.parametrize("kept", [False, True])
def test_a_long_hold_that_is_forgotten_is_caught(prober, broker, tmp_path, kept):
    safe, forgotten = holds = [
        prober.keep(hold, broker) if kept else hold for hold in prober.take_long(broker, 2)
    ]
    broker.force_release(forgotten.name)
    prober.contend([safe.name, forgotten.name])
    for hold in holds:
        prober.end(hold, Random())

    (violation,) = check(History(tmp_path).read())
    assert violation.kind == "overlap"
    assert forgotten.name in violation.text


def test_a_lock_that_is_not_free_is_caught(prober, broker):
    released, held = prober.take_long(broker, 2)
    prober.end(released, Random())
    assert prober.find_unfree([released.name]) == []
    (violation,) = prober.find_unfree([held.name], patience=0.2)
    assert held.name in violation.text
