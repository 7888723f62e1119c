"""Re-entry by `reentry_key`."""

from tests.integration.claims import SHARED, assert_busy, assert_frees, each_call
from tests.support import refused


@each_call
def test_reentry_keeps_the_fence_and_frees_with_the_last_hold(claims, brokers, name, call):
    holds = [claims.take(broker, name, call, reentry_key="k") for broker in brokers]
    assert len({held.grant.fence for held in holds}) == 1
    assert len({held.grant.token for held in holds}) == 3
    for held in holds:
        assert_busy(brokers[0], name, reentry_key="another")
        assert held.release()
        assert not held.release()
    assert_frees(brokers[1], name)


def test_acquires_on_one_stream_exclude_each_other_unless_they_share_a_key(own, broker, name):
    session = own(broker.session())
    with session.batch():
        first, second = session.acquire(f"{name}:plain"), session.acquire(f"{name}:plain")
        keyed = [session.acquire(name, reentry_key=key) for key in ("k", "k", "another", "")]
    first.expect("granted")
    assert keyed[0].expect("granted").fence == keyed[1].expect("granted").fence
    for shut_out in (second, *keyed[2:]):
        with refused("ABORTED"):
            shut_out.expect("granted")


def test_reentry_goes_ahead_of_waiters(claims, broker, name):
    outer = claims.take(broker, name, reentry_key="k")
    waiter = claims.queue(broker, name)
    inner = claims.take(broker, name, reentry_key="k")
    outer.release()
    waiter.events.expect_nothing(0.05)
    inner.release()
    waiter.granted()


def test_waiters_with_one_key_enter_together(claims, broker, other, name):
    held = claims.take(other, name)
    first = claims.queue(broker, name, reentry_key="k")
    stranger = claims.queue(broker, name)
    second = claims.queue(broker, name, reentry_key="k")
    held.release()
    assert first.granted().grant.fence == second.granted().grant.fence
    stranger.events.expect_nothing()


def test_a_writer_may_read_and_then_step_down(claims, broker, other, name):
    writer = claims.take(broker, name, reentry_key="k")
    reader = claims.take(broker, name, reentry_key="k", **SHARED)
    assert reader.grant.fence == writer.grant.fence
    assert_busy(other, name, **SHARED)
    writer.release()
    claims.take(other, name, wait_ms=-1, **SHARED).release()
    assert_busy(other, name)
    reader.release()
    assert_frees(other, name)


def test_a_writer_that_also_reads_may_write_again(claims, broker, name):
    writer = claims.take(broker, name, reentry_key="k")
    claims.take(broker, name, reentry_key="k", **SHARED)
    assert claims.take(broker, name, reentry_key="k").grant.fence == writer.grant.fence


@each_call
def test_a_reader_is_refused_an_upgrade_that_would_deadlock(claims, broker, name, call):
    reader = claims.take(broker, name, call, reentry_key="k", **SHARED)
    with refused("FAILED_PRECONDITION"):
        claims.take(broker, name, call, reentry_key="k", wait_ms=-1)
    assert reader.release()
    assert_frees(broker, name)


def test_an_inner_hold_outlives_the_outer_ones_lease(claims, broker, other, name):
    broker.acquire(name, reentry_key="k", lease_ms=500)
    inner = claims.take(broker, name, reentry_key="k")
    with refused("ABORTED"):
        other.acquire(name, wait_ms=700)
    assert inner.release()
    assert_frees(other, name)
