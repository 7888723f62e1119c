import pytest

from tests.faults.checker import Progress, check, count_grants
from tests.faults.history import EXCLUSIVE, SEMAPHORE, SHARED, History, Hold, Journal


def hold(start, end, fence, mode=EXCLUSIVE, *, name="a", asked=None, client=None, **fields):
    asked = start - 0.1 if asked is None else asked
    return Hold(client or f"client-{fence}", name, fence, asked, start, end, mode, **fields)


def permits(start, end, fence, count, capacity=3):
    return hold(start, end, fence, SEMAPHORE, permits=count, capacity=capacity)


def kinds(*holds):
    return [violation.kind for violation in check(holds)]


def test_holds_in_turn_are_sound():
    assert kinds(hold(2, 3, 2), hold(1, 2, 1), hold(3, 4, 3, SHARED)) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [(EXCLUSIVE, EXCLUSIVE), (EXCLUSIVE, SHARED), (SHARED, EXCLUSIVE), (SEMAPHORE, SHARED)],
)
def test_conflicting_holds_must_not_overlap(first, second):
    assert kinds(hold(1, 3, 1, first), hold(2, 4, 2, second)) == ["overlap"]


def test_an_overlap_is_found_behind_shorter_holds():
    long_reader, short_reader = hold(1, 9, 1, SHARED), hold(2, 3, 2, SHARED)
    assert kinds(long_reader, short_reader, hold(5, 6, 3)) == ["overlap"]


def test_sticky_readers_may_share_a_fence_but_not_with_an_earlier_writer():
    reader = hold(1, 2, 1, SHARED, sticky=1, client="first")
    assert kinds(reader, hold(3, 4, 1, SHARED, sticky=1)) == []
    assert kinds(hold(1, 2, 1, client="first"), hold(3, 4, 1, SHARED, sticky=1)) == ["fence"]


def test_readers_and_different_names_may_overlap():
    assert kinds(hold(1, 5, 1, SHARED), hold(2, 4, 2, SHARED), hold(3, 4, 1, name="b")) == []


def test_a_grant_that_had_run_out_when_it_was_read_held_nothing():
    assert kinds(hold(1, 5, 2), hold(3, 0.5, 1)) == []


def test_permits_may_fill_the_capacity_but_not_exceed_it():
    full = [permits(1, 5, 1, 2), permits(2, 4, 2, 1)]
    assert kinds(*full, permits(4, 6, 3, 1)) == []
    assert kinds(*full, permits(3, 6, 3, 1)) == ["capacity"]


def test_the_smallest_capacity_applies():
    assert kinds(permits(1, 5, 1, 2, capacity=2), permits(2, 4, 2, 1, capacity=9)) == ["capacity"]


@pytest.mark.parametrize("fence", [4, 5])
def test_a_fence_must_rise_even_if_its_acquire_was_sent_first(fence):
    assert kinds(hold(1, 2, 5), hold(3, 4, fence, asked=0)) == ["fence"]


def test_readers_may_hear_out_of_order_but_a_later_one_must_rise():
    first = hold(2, 9, 5, SHARED)
    assert kinds(first, hold(3, 9, 4, SHARED, asked=1)) == []
    assert kinds(first, hold(3, 9, 4, SHARED, asked=2.5)) == ["fence"]


def test_a_grant_is_contended_if_it_waited_for_a_release():
    waiter = hold(3, 4, 2, asked=1.5)
    readers = [hold(6, 7, 3, SHARED), hold(8, 9, 4, SHARED, asked=6.5)]
    second_name = waiter._replace(name="b")
    assert count_grants([hold(1, 2, 1), waiter, second_name, *readers]) == (4, 1)


def test_progress_needs_every_client_and_name_after_the_healing():
    progress = Progress(10, ["ann", "bob"], ["a", "b"])
    assert not progress.see([hold(9, 12, 1, client="bob", name="b"), hold(11, 12, 2, client="ann")])
    (violation,) = progress.violations()
    assert violation.text.endswith("for b, bob")
    assert progress.see([hold(13, 14, 3, client="bob", name="b")])
    assert progress.violations() == []


def test_the_history_keeps_the_last_word_on_a_hold_and_waits_for_whole_lines(tmp_path):
    journal, history = Journal(tmp_path / "one.journal"), History(tmp_path)
    for end in (2.0, 3.0):
        journal.write(hold(1.0, end, 7))
        journal.flush()
        assert history.read() == [hold(1.0, end, 7)]
    with (tmp_path / "one.journal").open("a") as file:
        file.write("client-8 a 8")
    assert history.read() == []
    assert list(history.holds) == [hold(1.0, 3.0, 7)]
