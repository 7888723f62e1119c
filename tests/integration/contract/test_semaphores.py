"""Weighted semaphores."""

from tests.integration.claims import SHARED, Unary, assert_busy, assert_frees, each_call, semaphore
from tests.integration.contract.fleet import only_on, with_queue
from tests.support import refused


@only_on("redlock")
@each_call
def test_redlock_refuses_semaphores(claims, broker, name, call):
    with refused("FAILED_PRECONDITION", "semaphore"):
        claims.take(broker, name, call, **semaphore(2))


@with_queue
@each_call
def test_permits_are_granted_up_to_the_capacity(claims, broker, other, name, call):
    two = claims.take(broker, name, call, **semaphore(3, 2))
    assert_busy(other, name, **semaphore(3, 2))
    one = claims.take(other, name, call, **semaphore(3))
    assert one.grant.fence > two.grant.fence
    state = broker.inspect(name)
    assert (state.capacity, sorted(holder.permits for holder in state.holders)) == (3, [1, 2])
    waiters = [
        claims.queue(through, name, call, **semaphore(3)) for through in (broker, other, broker)
    ]
    two.release()
    waiters[0].granted()
    waiters[1].granted()
    waiters[2].events.expect_nothing(0.05)
    one.release()
    waiters[2].granted()


@with_queue
def test_releasing_twice_does_not_raise_the_capacity(claims, broker, other, name):
    claims.take(broker, name, **semaphore(2))
    held = claims.take(broker, name, Unary, **semaphore(2))
    assert [through.release(held.grant.token).was_held for through in (broker, other, broker)] == [
        True,
        False,
        False,
    ]
    claims.take(other, name, **semaphore(2))
    assert_busy(other, name, **semaphore(2))


@with_queue
def test_the_smallest_capacity_among_holders_and_caller_applies(claims, broker, other, name):
    claims.take(broker, name, **semaphore(4))
    assert_busy(other, name, **semaphore(1))
    modest = claims.take(other, name, **semaphore(2))
    assert_busy(broker, name, **semaphore(4))
    modest.release()
    claims.take(broker, name, **semaphore(4, 3))
    assert_busy(broker, name, **semaphore(100))


@with_queue
def test_a_caller_that_wants_many_permits_is_not_overtaken(claims, broker, other, name):
    small = [claims.take(broker, name, **semaphore(3)) for _ in range(2)]
    large = claims.queue(other, name, **semaphore(3, 3))
    assert_busy(broker, name, **semaphore(3))
    late = claims.queue(broker, name, **semaphore(3))
    for held in small:
        held.release()
    large.granted()
    late.events.expect_nothing(0.05)
    large.release()
    late.granted()


@with_queue
def test_watched_permits_are_renewed_and_others_expire(claims, broker, other, name):
    watched = claims.take(broker, name, lease_ms=2000, **semaphore(2))
    broker.acquire(name, lease_ms=500, **semaphore(2))
    claims.take(other, name, wait_ms=-1, **semaphore(2))
    with refused("ABORTED"):
        other.acquire(name, wait_ms=2000, **semaphore(2))
    assert watched.release()


@with_queue
def test_permits_and_other_modes_exclude_each_other(claims, broker, name):
    permit = claims.take(broker, name, **semaphore(5))
    assert_busy(broker, name)
    assert_busy(broker, name, **SHARED)
    permit.release()
    for mode in ({}, SHARED):
        held = claims.take(broker, name, **mode)
        assert_busy(broker, name, **semaphore(5))
        held.release()
    assert_frees(broker, name)


@with_queue
def test_a_repeated_request_id_takes_no_more_permits(claims, broker, other, name):
    first, repeat = (
        claims.take(through, name, Unary, request_id="r", **semaphore(2))
        for through in (broker, other)
    )
    assert first.grant.token == repeat.grant.token
    claims.take(broker, name, **semaphore(2))


@with_queue
def test_a_semaphore_has_no_reentry(claims, broker, name):
    claims.take(broker, name, reentry_key="k", **semaphore(1))
    assert_busy(broker, name, reentry_key="k", **semaphore(1))
