"""Several locks under one token. On Cluster the names fall in different slots."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.claims import (
    FOREVER,
    LONG_LEASE_MS,
    SHARED,
    Unary,
    assert_busy,
    assert_frees,
    each_call,
    semaphore,
)
from tests.integration.contract.fleet import with_queue
from tests.support import eventually, pb, refused


@pytest.fixture
def names(name):
    return [f"{name}:{letter}" for letter in "cadb"]


@each_call
def test_all_names_are_held_under_one_token(claims, broker, other, names, call):
    held = claims.take(broker, names[0], call, extra_names=names[1:])
    fences = {names[0]: held.grant.fence, **held.grant.extra_fences}
    assert fences == {name: other.inspect(name).holders[0].fence for name in names}
    for name in names:
        assert_busy(other, name)
    assert other.renew(held.grant.token).valid_ms > 0
    assert held.release()
    for name in names:
        assert_frees(other, name)


@pytest.mark.parametrize("wait_ms", [0, 100])
def test_no_name_is_kept_when_one_is_busy(claims, broker, other, names, wait_ms):
    claims.take(other, max(names))
    with refused("ABORTED"):
        claims.take(broker, names[0], Unary, extra_names=names[1:], wait_ms=wait_ms)
    for name in sorted(names)[:-1]:
        assert_frees(other, name)


def test_only_the_names_before_a_busy_one_are_held_during_the_wait(claims, broker, other, names):
    first, second, busy, last = sorted(names)
    blocker = claims.take(other, busy)
    claim = claims.ask(broker, first, extra_names=[second, busy, last], wait_ms=FOREVER)
    eventually(lambda: other.inspect(second).holders)
    assert other.release(other.acquire(last, wait_ms=30_000).token).was_held
    assert_busy(other, first)
    blocker.release()
    fences = claim.granted().grant.extra_fences
    assert fences == {name: other.inspect(name).holders[0].fence for name in (second, busy, last)}


def test_duplicates_count_once(claims, broker, names):
    held = claims.take(broker, names[0], extra_names=[names[1], names[0], names[1]])
    assert [broker.inspect(name).holder_count for name in names[:2]] == [1, 1]
    assert held.grant.extra_fences[names[0]] == held.grant.fence


def test_names_taken_early_are_still_held_after_a_long_wait_for_the_last(
    claims, broker, other, names
):
    blocker = claims.take(other, max(names))
    claim = claims.ask(
        broker, names[0], Unary, extra_names=names[1:], wait_ms=FOREVER, lease_ms=1500
    )
    claim.events.expect_nothing(2)
    blocker.release()
    assert claim.granted().grant.valid_ms > 750
    valid_until = claim.events.arrived + claim.grant.valid_ms / 1000
    rival = claims.take(other, min(names), wait_ms=FOREVER)
    assert rival.events.arrived > valid_until - 0.5


def test_readers_share_several_names(claims, broker, other, names):
    for through in (broker, other):
        claims.take(through, names[0], extra_names=names[1:], **SHARED)
    assert [broker.inspect(name).holder_count for name in names] == [2] * 4


@with_queue
def test_permits_are_taken_from_every_name(claims, broker, other, names):
    claims.take(broker, names[0], extra_names=names[1:], **semaphore(3, 2))
    for name in names:
        assert_busy(other, name, **semaphore(3, 2))
        claims.take(other, name, **semaphore(3))


def test_losing_one_name_loses_the_hold_and_frees_the_rest(claims, broker, other, names):
    held = claims.take(broker, names[0], extra_names=names[1:])
    other.force_release(names[2])
    assert held.events.expect("lost").reason == pb.Lost.REASON_FORCED
    for name in names:
        assert_frees(other, name)


def test_opposite_orders_both_finish(broker, other, names):
    def repeat(through, order):
        for _ in range(15):
            grant = through.acquire(order[0], extra_names=order[1:], wait_ms=30_000)
            assert through.release(grant.token).was_held

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(repeat, (broker, other), (names, names[::-1])))


def test_random_cancels_leave_no_name_held(own, rig, broker, other, name, names):
    chance = random.Random(2)
    sessions = [own(through.session()) for through in (broker, other)]
    pending = []
    for _ in range(150):
        first, *rest = chance.sample(names, 3)
        pending.append(
            chance.choice(sessions).acquire(
                first, extra_names=rest, wait_ms=-1, lease_ms=LONG_LEASE_MS
            )
        )
        time.sleep(chance.uniform(0, 0.002))
        while pending and chance.random() < 0.5:
            pending.pop(chance.randrange(len(pending))).release()
    for command in pending:
        command.release()
    eventually(lambda: not rig.keys(name))


def test_a_name_lost_while_waiting_for_the_rest_is_taken_again(claims, broker, other, names):
    first, last = min(names), max(names)
    blocker = claims.take(other, last)
    claim = claims.ask(broker, first, extra_names=[last], wait_ms=FOREVER)
    eventually(lambda: broker.status().waiters)
    assert other.force_release(first).holders
    blocker.release()
    assert claim.granted().grant.fence == other.inspect(first).holders[0].fence


def test_a_refused_upgrade_of_one_name_frees_the_rest(claims, broker, other, names):
    claims.take(broker, max(names), reentry_key="k", **SHARED)
    with refused("FAILED_PRECONDITION"):
        claims.take(broker, names[0], Unary, extra_names=names[1:], reentry_key="k")
    assert_frees(other, min(names))
