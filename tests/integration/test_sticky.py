"""Sticky locks: what a broker lends, and what happens to a loan when things go wrong."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.claims import FOREVER, SHARED, assert_busy, assert_free, labels
from tests.integration.losses import fences, sit_out_quiet_period
from tests.support import RIGS, Broker, Proxy, eventually, pb, refused, throughout
from tests.support.management import Management
from tests.support.streams import StatusError, take

LEASE = 4  # also of the brokers `one` and `two`


@pytest.fixture(scope="module", params=["standalone", "cluster"])
def rig(request):
    with RIGS[request.param]() as rig:
        yield rig


def borrow(session, name, **fields):
    return take(session, name, sticky=True, **{"wait_ms": FOREVER, **fields})


def cycle(session, name, times=1, **fields):
    """Takes and releases it, and returns the last hold. A few of these make the broker keep it."""
    for _ in range(times):
        held = borrow(session, name, **fields)
        assert held.release().expect("released").was_held
    return held


def unsettled_loans(own, redis, name, count, **fields):
    """Loans whose broker has died before Redis heard of them, and their session."""
    proxy = own(Proxy(redis))
    broker = own(Broker(proxy, lease=LEASE))
    session = own(broker.greeted())
    for attempt in itertools.count():
        with session.batch():
            loans = [
                session.acquire(name, sticky=True, wait_ms=FOREVER, **fields) for _ in range(count)
            ]
        for loan in loans:
            loan.grant = loan.expect("granted")
        proxy.black_hole()
        if redis.client.hexists(name, "sole"):
            broker.kill()
            return session, loans
        assert attempt < 20, "the machine is too busy to catch a loan before it settles"
        proxy.heal()
        for loan in loans:
            loan.release().outcome()


def test_callers_who_wait_together_cost_redis_one_hold(own, redis, name):
    session = own(own(Broker(redis)).greeted())
    redis.client.config_resetstat()
    began = time.monotonic()
    for _ in range(20):
        with session.batch():
            for _ in range(25):
                session.acquire(name, sticky=True, wait_ms=FOREVER).release()
        cycle(session, name, 25)
    calls = redis.client.info("commandstats")
    renewals = (time.monotonic() - began) / 0.05  # a lender's, however few its callers
    assert calls["cmdstat_evalsha"]["calls"] < 500 + renewals  # plain callers make over 1,000


def test_each_writer_has_a_higher_fence_and_none_outruns_redis_clock(own, redis, broker, name):
    session = own(broker.greeted())
    seen = [cycle(session, name).grant.fence for _ in range(200)]
    seen.append(broker.acquire(name, wait_ms=FOREVER).fence)
    assert seen == sorted(set(seen))
    counter = int(redis.client.get("lockbroker:1:fence"))
    seconds, microseconds = redis.client.time()
    assert counter <= seconds * 1_000_000 + microseconds


def test_sticky_and_plain_callers_of_two_brokers_all_get_turns_alone(own, one, two, name):
    inside, seen = [], []

    def work(broker, sticky):
        with broker.greeted() as session:
            for _ in range(40):
                held = take(session, name, sticky=sticky, wait_ms=FOREVER)
                inside.append(held)
                seen.append(held.grant.fence)
                time.sleep(0.0002)
                assert inside == [held]
                inside.clear()
                assert held.release().expect("released").was_held

    callers = [(one, True), (one, True), (one, False), (two, True), (two, True), (two, False)]
    with ThreadPoolExecutor(len(callers)) as pool:
        list(pool.map(lambda caller: work(*caller), callers))
    assert seen == sorted(set(seen))
    assert_free(two, name)


@pytest.mark.parametrize("sticky", [False, True])
def test_a_try_after_a_release_is_not_told_busy(own, one, two, name, sticky):
    here, there = own(one.greeted()), own(two.greeted())
    for round in range(3):
        cycle(here, f"{name}:{round}", 5)
        take(there, f"{name}:{round}", sticky=sticky).release().expect("released")


def test_an_idle_lock_is_given_back_unasked(own, redis, broker, name):
    cycle(own(broker.greeted()), name, 5)
    eventually(lambda: not redis.client.exists(name), timeout=broker.lease / 2)


def test_a_released_lock_is_inspected_as_free(own, one, two, name):
    cycle(own(one.greeted()), name, 5)
    assert not two.inspect(name).holders


def test_a_loan_that_lasts_becomes_a_hold_of_its_own(own, one, two, name):
    session = own(one.greeted())
    cycle(session, name, 5)
    held = borrow(session, name, label="job")
    eventually(lambda: fences(two, name) == [held.grant.fence])
    eventually(lambda: [holder.lender for holder in two.inspect(name).holders] == [False])
    assert labels(two.inspect(name).holders) == ["job"]
    assert_busy(two, name)
    with refused("ABORTED"):
        borrow(session, name, wait_ms=0)
    assert held.release().expect("released").was_held
    assert_free(two, name)


def test_readers_share_a_hold_and_a_waiting_writer_stops_new_ones(own, one, two, name):
    here, there = own(one.greeted()), own(two.greeted())
    readers = [borrow(here, name, **SHARED), borrow(here, name, **SHARED)]
    writer = there.acquire(name, sticky=True, wait_ms=FOREVER)
    eventually(lambda: one.inspect(name).waiter_count == 1)
    late = here.acquire(name, sticky=True, wait_ms=FOREVER, **SHARED)
    late.expect_nothing(0.2)
    for reader in readers:
        reader.release()
    written = writer.expect("granted").fence
    assert written > max(reader.grant.fence for reader in readers)
    writer.release()
    assert late.expect("granted").fence > written


def test_a_broker_keeps_its_place_while_its_callers_come_and_go(own, one, two, name):
    held = take(own(two.greeted()), name)
    session = own(one.greeted())
    first = session.acquire(name, sticky=True, wait_ms=FOREVER)
    second = session.acquire(name, sticky=True, wait_ms=FOREVER)
    eventually(lambda: two.inspect(name).waiter_count == 1)
    plain = own(two.greeted()).acquire(name, wait_ms=FOREVER)
    eventually(lambda: two.inspect(name).waiter_count == 2)
    assert not first.release().expect("released").was_held
    held.release()
    second.expect("granted")
    plain.expect_nothing()


def test_a_wait_that_runs_out_is_busy_and_leaves_nothing(own, one, two, name):
    held = take(own(two.greeted()), name)
    with refused("ABORTED", name):
        borrow(own(one.greeted()), name, wait_ms=100)
    eventually(lambda: two.inspect(name).waiter_count == 0)
    held.release().expect("released")
    assert_free(one, name)


@pytest.mark.parametrize("first_is_sticky, second_is_sticky", [(1, 1), (1, 0), (0, 1)])
@pytest.mark.parametrize("wait_ms", [0, FOREVER])
def test_a_key_reenters_across_kinds(own, one, name, first_is_sticky, second_is_sticky, wait_ms):
    session = own(one.greeted())
    first = take(session, name, sticky=bool(first_is_sticky), reentry_key=name)
    second = take(session, name, sticky=bool(second_is_sticky), reentry_key=name, wait_ms=wait_ms)
    assert second.grant.fence == first.grant.fence
    assert first.release().expect("released").was_held
    assert_busy(one, name)
    assert second.release().expect("released").was_held
    assert_free(one, name)


def test_two_waiters_with_one_key_enter_together(own, one, name):
    session = own(one.greeted())
    other = take(session, name)
    first, second = (
        session.acquire(name, sticky=True, wait_ms=FOREVER, reentry_key=name) for _ in range(2)
    )
    first.expect_nothing(0.2)
    other.release()
    assert first.expect("granted").fence == second.expect("granted").fence


@pytest.mark.parametrize("through_another_broker", [False, True])
def test_a_long_hold_is_reentered_with_its_fence(own, one, two, name, through_another_broker):
    first = borrow(own(one.greeted()), name, reentry_key=name)
    eventually(lambda: fences(one, name) == [first.grant.fence])
    session = own((two if through_another_broker else one).greeted())
    assert borrow(session, name, reentry_key=name, **SHARED).grant.fence == first.grant.fence


def test_a_reader_keeps_its_fence_and_cannot_upgrade(own, one, name):
    session = own(one.greeted())
    first = borrow(session, name, reentry_key=name, **SHARED)
    eventually(lambda: [holder.lender for holder in one.inspect(name).holders] == [False])
    assert borrow(session, name, reentry_key=name, **SHARED).grant.fence == first.grant.fence
    borrow(session, name, **SHARED)
    with refused("FAILED_PRECONDITION"):
        borrow(session, name, reentry_key=name, wait_ms=0)


def test_a_try_does_not_share_a_refusal_from_before_it_began(own, redis, name):
    proxy = own(Proxy(redis))
    here = own(own(Broker(proxy, lease=LEASE)).greeted())
    there = own(own(Broker(redis, lease=LEASE)).greeted())
    cycle(here, "warm")
    held = take(there, name)
    proxy.delay(0.3, "down")
    early = here.acquire(name, sticky=True)
    time.sleep(0.1)
    held.release().expect("released")
    late = here.acquire(name, sticky=True)
    try:
        early.expect("granted")  # only if a busy machine held it up until after the release
    except StatusError:
        late.expect("granted")


def test_a_lender_is_not_shown_as_one_of_its_callers(own, one, name):
    session = own(one.greeted())
    take(session, name)
    session.acquire(name, sticky=True, wait_ms=FOREVER, label="caller")
    eventually(lambda: one.inspect(name).waiter_count == 1)
    assert [(party.lender, party.label) for party in one.inspect(name).waiters] == [(True, "")]


def test_a_sticky_waiter_is_counted_once(own, broker, name):
    session = own(broker.greeted())
    take(session, name)
    session.acquire(name, sticky=True, wait_ms=FOREVER)
    eventually(lambda: broker.inspect(name).waiter_count == 1)
    assert broker.status().waiters == 1


def test_loans_are_counted_and_a_long_lease_is_not_lent(own, redis, name):
    management = Management()
    session = own(own(Broker(redis, management.settings)).greeted())
    cycle(session, "warm")
    before = management.metrics()["lockbroker_loans_total"]
    cycle(session, name, 3)
    cycle(session, name, 3, lease_ms=600_000)
    assert management.metrics()["lockbroker_loans_total"] == before + 3


def test_a_force_release_by_fence_evicts_only_that_loan(own, one, two, name):
    session = own(one.greeted())
    first = borrow(session, name)
    second = session.acquire(name, sticky=True, wait_ms=FOREVER)
    first.release().expect("released")
    fence = second.expect("granted").fence
    assert not two.force_release(name, fence=first.grant.fence).holders
    second.release().expect("released")
    third = borrow(session, name)
    assert third.grant.fence > fence
    assert two.force_release(name, fence=third.grant.fence).holders
    third.expect("lost")


def test_a_release_with_keep_is_in_redis_when_it_is_answered(own, one, two, name):
    session = own(one.greeted())
    cycle(session, name, 5)
    assert borrow(session, name).release(keep_ms=30_000).expect("released").was_held
    assert any(holder.kept for holder in two.inspect(name).holders)
    with refused("ABORTED"):
        borrow(session, name, wait_ms=0)


def test_a_token_ends_its_own_loan_and_nothing_else(own, one, two, name):
    session = own(one.greeted())
    ended = cycle(session, name, 5, **SHARED)
    first, second = borrow(session, name, **SHARED), borrow(session, name, **SHARED)
    assert two.release(first.grant.token).was_held
    assert first.expect("lost")
    assert not two.release(ended.grant.token).was_held
    assert_busy(two, name)
    assert second.release().expect("released").was_held


def test_a_loan_is_force_released_and_told(own, one, two, name):
    session = own(one.greeted())
    cycle(session, name, 5)
    held = borrow(session, name)
    assert two.force_release(name).holders
    held.expect("lost")
    assert two.acquire(name).fence > held.grant.fence


def test_a_loan_ends_at_max_hold(own, one, name):
    held = borrow(own(one.greeted()), name, max_hold_ms=300)
    assert held.expect("lost").reason == pb.Lost.REASON_MAX_HOLD


def test_a_loan_is_resumed_after_its_stream_is_cut(own, one, two, name):
    first = own(one.greeted())
    held = borrow(first, name)
    first.close()
    resumed = own(two.greeted(first.key)).again(held)
    resumed.expect("renewed")
    eventually(lambda: fences(one, name) == [held.grant.fence])
    assert resumed.release().expect("released").was_held
    assert_free(one, name)


def test_two_readers_whose_broker_dies_resume_apart(own, redis, name):
    other = own(Broker(redis, lease=LEASE))
    session, (first, second) = unsettled_loans(own, redis, name, 2, **SHARED)
    next_session = own(other.greeted(session.key))
    first = next_session.again(first)
    first.expect("renewed")
    assert first.release().expect("released").was_held
    second = next_session.again(second)
    second.expect("renewed")

    writer = own(other.greeted()).acquire(name, wait_ms=FOREVER)
    writer.expect_nothing(1.2 * LEASE)  # the dead lender's hold runs out meanwhile
    assert second.release().expect("released").was_held
    writer.expect("granted")


def test_a_keep_survives_the_death_of_its_lender(own, redis, name):
    other = own(Broker(redis, lease=LEASE))
    session, (held,) = unsettled_loans(own, redis, name, 1)
    released = own(other.greeted(session.key)).again(held, release={"keep_ms": 30_000})
    assert released.expect("released").was_held
    assert redis.client.pttl(name) > 20_000


def test_a_loan_is_restored_after_a_flush_and_nothing_is_lent_meanwhile(own, redis, broker, name):
    session = own(broker.greeted())
    cycle(session, name, 5, **SHARED)
    held = borrow(session, name, **SHARED)
    redis.client.flushall()
    eventually(lambda: broker.status().opens_in_ms)
    with refused("UNAVAILABLE"):
        borrow(session, name, **SHARED, wait_ms=0)
    sit_out_quiet_period(broker)
    throughout(0.2, lambda: fences(broker, name) == [held.grant.fence])
    assert held.release().expect("released").was_held


def test_a_broker_that_stops_gives_back_what_it_keeps(own, redis, broker, name):
    with broker.greeted() as session:
        cycle(session, name, 5)
        session.half_close()
        broker.terminate()
        broker.wait()
    assert not redis.client.exists(name)
