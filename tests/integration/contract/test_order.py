"""Who goes next: arrival order, readers and writers."""

import statistics
import time

from tests.integration.claims import (
    SHARED,
    Hold,
    InSession,
    Unary,
    assert_busy,
    assert_frees,
    each_call,
    labels,
)
from tests.integration.contract.fleet import with_queue
from tests.support import eventually, pb


def assert_served_in_order(held, waiters):
    for waiter in waiters:
        held.release()
        assert waiter.granted().grant.fence > held.grant.fence
        held = waiter


@with_queue
def test_waiters_are_served_in_arrival_order_across_brokers(claims, brokers, name):
    held = claims.take(brokers[0], name)
    calls = (Unary, Hold, InSession)
    waiters = [
        claims.queue(brokers[n * 2 % 3], name, calls[n // 3], label=str(n)) for n in range(9)
    ]
    assert labels(brokers[1].inspect(name).waiters) == list("012345678")
    assert_served_in_order(held, waiters)


def test_waiters_on_one_broker_are_served_in_arrival_order(claims, broker, other, name):
    held = claims.take(other, name)
    assert_served_in_order(
        held, [claims.queue(broker, name, call) for call in (Unary, Hold, InSession) * 2]
    )


@with_queue
def test_a_releaser_cannot_take_the_lock_back_past_a_waiter(claims, broker, other, name):
    held = claims.take(broker, name, InSession)
    waiter = claims.queue(other, name)
    with held.session.batch():
        held.events.release()
        again = held.session.acquire(name, wait_ms=-1)
    waiter.granted()
    again.expect_nothing()
    waiter.release()
    again.expect("granted")


def test_waiters_are_woken_rather_than_left_to_their_next_check(claims, brokers, name):
    held = claims.take(brokers[0], name)
    delays = []
    for broker in (brokers[1:] + brokers[:1]) * 3:
        waiter = claims.queue(broker, name)
        held.release()
        released = time.monotonic()
        held = waiter.granted()
        delays.append(held.events.arrived - released)
    assert statistics.median(delays) < 0.4  # checks are a second apart


@each_call
def test_readers_share_and_keep_a_writer_out_until_the_last_leaves(claims, brokers, name, call):
    readers = [claims.take(broker, name, call, **SHARED) for broker in brokers]
    assert [holder.mode for holder in brokers[0].inspect(name).holders] == [pb.LOCK_MODE_SHARED] * 3
    writer = claims.queue(brokers[0], name, call)
    for reader in readers:
        writer.events.expect_nothing(0.03)
        assert reader.release()
    assert writer.granted().grant.fence > max(reader.grant.fence for reader in readers)
    assert_busy(brokers[1], name, **SHARED)


def test_readers_queued_behind_a_writer_all_hold_together(claims, brokers, name):
    writer = claims.take(brokers[0], name)
    readers = [claims.queue(brokers[n % 3], name, **SHARED) for n in range(10)]
    writer.release()
    for reader in readers:
        assert reader.granted().grant.fence > writer.grant.fence
    assert brokers[0].inspect(name).holder_count == 10


def test_with_a_writer_queued_only_a_reentering_reader_gets_in(
    claims, topology, broker, other, name
):
    if topology == "redlock":
        other = broker
    reader = claims.take(broker, name, reentry_key="k", **SHARED)
    writer = claims.queue(other, name)
    again = claims.take(broker, name, reentry_key="k", **SHARED)
    assert_busy(broker, name, **SHARED)
    newcomer = claims.queue(broker, name, **SHARED)
    reader.release()
    again.release()
    writer.granted()
    newcomer.events.expect_nothing(0.05)
    writer.release()
    newcomer.granted()


def test_readers_behind_a_writer_that_gives_up_join_those_inside(claims, broker, name):
    claims.take(broker, name, **SHARED)
    writer = claims.queue(broker, name)
    reader = claims.queue(broker, name, **SHARED)
    writer.close()
    reader.granted()


def test_each_reader_expires_by_its_own_lease(claims, broker, other, name):
    lasting = claims.take(broker, name, Unary, **SHARED)
    other.acquire(name, lease_ms=500, **SHARED)
    writer = claims.queue(other, name)
    writer.events.expect_nothing(0.7)
    assert [holder.fence for holder in broker.inspect(name).holders] == [lasting.grant.fence]
    lasting.release()
    writer.granted().release()
    assert_frees(broker, name)


def test_waiters_behind_a_foreign_lock_are_served_in_arrival_order(own, rig, broker, name):
    for owner in rig.owners(name):
        owner.client.set(name, "theirs")
    session = own(broker.session())
    waiters = [session.acquire(name, wait_ms=-1) for _ in range(30)]
    eventually(lambda: broker.status().waiters == len(waiters))
    for owner in rig.owners(name):
        owner.client.delete(name)
    for waiter in waiters:
        waiter.expect("granted")
        waiter.release()
