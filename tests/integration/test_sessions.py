"""Sessions that outlive their streams, as docs/sessions.md specifies them, on every topology."""

import time

import pytest

from tests.integration.claims import (
    FOREVER,
    LONG_LEASE_MS,
    SHARED,
    assert_busy,
    assert_free,
    assert_frees,
    labels,
)
from tests.support import RIGS, Beacon, Broker, Client, Proxy, eventually, pb, refused, throughout
from tests.support.streams import clock_ms, take

LEASE = 4  # also of the brokers `one` and `two`


@pytest.fixture(scope="module", params=RIGS)
def rig(request):
    with RIGS[request.param]() as rig:
        yield rig


def holders(broker, name):
    return [(party.fence, party.broker) for party in broker.inspect(name).holders]


def test_a_hold_is_resumed_at_another_broker_with_its_fences(own, one, two, name):
    first = own(one.greeted())
    held = take(first, name, extra_names=[f"{name}:b"], label="job", lease_ms=LONG_LEASE_MS)
    first.close()

    resumed = own(two.greeted(first.key)).again(held)
    assert resumed.expect("renewed").valid_ms > 0
    assert holders(two, name) == [(held.grant.fence, two.id)]
    assert holders(two, f"{name}:b") == [(held.grant.extra_fences[f"{name}:b"], two.id)]
    assert labels(two.inspect(name).holders) == ["job"]
    assert resumed.release().expect("released").was_held
    assert_free(one, name)
    assert_free(one, f"{name}:b")


@pytest.mark.parametrize("act", ["release", "half-close", "death"])
def test_nothing_that_the_old_stream_does_frees_a_resumed_hold(own, one, two, name, act):
    beacon = own(Beacon())
    tunnel = own(Proxy(one))
    first = own(own(Client(tunnel.address, beacon=beacon)).greeted())
    held = take(first, name, lease_ms=LONG_LEASE_MS)
    tunnel.black_hole()
    {"release": held.release, "half-close": first.half_close, "death": first.close}[act]()

    resumed = own(two.greeted(first.key)).again(held)
    resumed.expect("renewed")
    if act == "death":
        beacon.close()
    tunnel.heal()
    throughout(0.5, lambda: holders(two, name) == [(held.grant.fence, two.id)])
    assert resumed.release().expect("released").was_held


def test_generations_wrap_around(own, one, two, name):
    session = own(one.greeted())
    held = take(session, name, lease_ms=LONG_LEASE_MS)
    for generation in (30_000, 60_000, 65_535, 65_536, 65_537):
        earlier, session = session, own((two if generation % 2 else one).greeted(session.key))
        held.generation = generation - 1
        held = session.again(held)
        held.expect("renewed")
        earlier.half_close()
        earlier.ended()
    held.expect("renewed")
    assert held.release().expect("released").was_held


def test_the_old_stream_no_longer_renews_a_resumed_hold(own, one, two, name):
    first = own(one.greeted())
    held = take(first, name, lease_ms=1500)
    second = own(two.greeted(first.key))
    second.again(held).expect("renewed")
    second.close()
    assert_frees(one, name)
    held.expect("lost")


@pytest.mark.parametrize("end", ["release", "force"])
def test_resuming_revives_no_hold_that_has_ended(own, one, two, name, end):
    first = own(one.greeted())
    held = take(first, name, lease_ms=LONG_LEASE_MS)
    first.close()
    two.release(held.token) if end == "release" else two.force_release(name)

    lost = own(two.greeted(first.key)).again(held).expect("lost")
    assert (lost.reason, lost.message) == (pb.Lost.REASON_GONE, "Redis no longer has it")
    assert_free(two, name)


def test_a_resumed_hold_still_ends_at_its_max_hold(own, one, two, name):
    first = own(one.greeted())
    held = take(first, name, max_hold_ms=3000)
    ends_by = clock_ms() + 3000
    first.close()

    resumed = own(two.greeted(first.key)).again(held)
    assert resumed.expect("renewed").reaches_max_hold
    assert resumed.deadline_ms <= ends_by + 50  # Redis's clock and ours round differently
    assert resumed.expect("lost").reason == pb.Lost.REASON_MAX_HOLD


def test_a_grant_that_was_never_read_is_given_again(own, one, two, name):
    first = own(one.greeted())
    unread = take(first, name, lease_ms=LONG_LEASE_MS, **SHARED)
    first.close()

    again = own(two.greeted(first.key)).again(unread, resume=False)
    fence = again.expect("granted").fence
    assert holders(two, name) == [(fence, two.id)]
    assert again.release().expect("released").was_held
    assert_free(one, name)


def test_a_grant_that_was_read_too_late_is_given_again_on_its_stream(own, one, name):
    session = own(one.greeted())
    late = take(session, name, lease_ms=LONG_LEASE_MS)
    again = session.again(late, resume=False)
    again.expect("granted")
    again.expect("renewed")
    assert again.release().expect("released").was_held
    assert_free(one, name)


def test_a_waiter_keeps_its_place_after_a_short_break(own, claims, rig, one, two, name):
    if rig.topology == "redlock":
        pytest.skip("a Redlock has no queue")
    held = claims.take(one, name)
    first = own(one.greeted())
    waiter = first.acquire(name, wait_ms=FOREVER, label="early")
    eventually(lambda: one.inspect(name).waiter_count == 1)
    later = claims.queue(two, name, label="late")
    second = own(two.greeted(first.key))
    first.close()
    waiter = second.again(waiter)

    eventually(lambda: one.inspect(name).waiters[0].broker == two.id)
    assert labels(one.inspect(name).waiters) == ["early", "late"]
    held.release()
    waiter.expect("granted")
    later.events.expect_nothing()


def test_a_wait_that_is_sent_again_ends_when_it_first_would(own, claims, one, two, name):
    claims.take(one, name)
    command = own(two.greeted()).command()
    command.send(acquire={"name": name, "wait_ms": 600_300}, asked_at_ms=clock_ms() - 600_000)
    with refused("ABORTED"):
        command.next()


def test_a_release_crosses_a_break(own, one, two, name):
    first = own(one.greeted())
    held = take(first, name, lease_ms=LONG_LEASE_MS)
    first.close()

    ended = own(two.greeted(first.key)).again(held, release={"keep_ms": LONG_LEASE_MS})
    assert ended.expect("released").was_held
    assert [party.kept for party in one.inspect(name).holders] == [True]


def test_a_release_that_is_sent_twice_reports_no_loss(own, one, two, name):
    first = own(one.greeted())
    held = take(first, name)
    asked_at_ms = clock_ms()
    held.release().expect("released")
    second = own(two.greeted(first.key))
    assert second.again(held, release={}, asked_at_ms=asked_at_ms).expect("released").was_held

    overdue = second.again(held, release={}, asked_at_ms=held.deadline_ms)
    assert not overdue.expect("released").was_held


def test_a_hold_that_is_not_resumed_is_kept_for_its_validity(own, claims, one, two, name):
    session = own(one.greeted())
    held = take(session, name, lease_ms=1500)
    session.close()
    session.ended()
    successor = claims.take(two, name, wait_ms=FOREVER)
    assert successor.events.arrived > held.deadline_ms / 1000


def test_a_killed_broker_is_restarted_and_the_hold_resumed(own, rig, two, name):
    broker = own(Broker(rig, lease=LEASE))
    first = own(broker.greeted())
    held = take(first, name, lease_ms=LONG_LEASE_MS)
    broker.restart()
    assert_busy(two, name)

    resumed = own(broker.greeted(first.key)).again(held)
    resumed.expect("renewed")
    resumed.expect("renewed")
    assert time.monotonic() < resumed.deadline_ms / 1000
    assert holders(two, name) == [(held.grant.fence, broker.id)]
