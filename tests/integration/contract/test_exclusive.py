"""Exclusive locks: grants, fences, leases and request ids."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from tests.integration.claims import (
    FOREVER,
    LONG_LEASE_MS,
    SHARED,
    InSession,
    Unary,
    assert_busy,
    assert_free,
    assert_frees,
    each_call,
    each_stream,
)
from tests.integration.contract.fleet import LEASE_MS
from tests.support import eventually, pb, refused
from tests.support.streams import clock_ms


def test_status_describes_the_broker(broker, topology):
    status = broker.status()
    assert (status.topology, status.id, status.lease_ms) == (topology, broker.id, LEASE_MS)
    assert status.version
    assert status.granting
    assert status.opens_in_ms == 0


@each_call
def test_a_hold_excludes_others_until_it_is_released(claims, broker, other, name, call):
    held = claims.take(broker, name, call)
    for rival in (broker, other):
        with refused("ABORTED"):
            claims.take(rival, name, call)
    assert held.release()
    assert not held.release()
    assert claims.take(other, name, call, wait_ms=FOREVER).grant.fence > held.grant.fence


@each_call
def test_a_waiter_is_granted_on_release(claims, broker, other, name, call):
    held = claims.take(broker, name, call)
    waiter = claims.queue(other, name, call)
    waiter.events.expect_nothing(0.1)
    held.release()
    assert waiter.granted().grant.fence > held.grant.fence
    assert waiter.grant.waited_ms >= 100


@each_call
def test_a_wait_that_runs_out_is_aborted_and_leaves_the_queue(claims, broker, other, name, call):
    held = claims.take(broker, name)
    started = time.monotonic()
    with refused("ABORTED"):
        claims.take(other, name, call, wait_ms=200)
    assert time.monotonic() - started >= 0.19
    eventually(lambda: broker.inspect(name).waiter_count == 0)
    held.release()
    assert_frees(broker, name)


@each_call
def test_a_cancelled_waiter_is_passed_over(claims, broker, other, name, call):
    held = claims.take(broker, name)
    cancelled = claims.queue(other, name, call)
    patient = claims.queue(other, name, call)
    cancelled.close()
    eventually(lambda: other.status().waiters == 1)
    held.release()
    patient.granted()


def test_fences_rise_across_brokers(brokers, name):
    fences = []
    for broker in brokers * 10:
        grant = broker.acquire(name, wait_ms=FOREVER)
        fences.append(grant.fence)
        broker.release(grant.token)
    assert fences == sorted(set(fences))
    assert 0 < fences[0] < fences[-1] < 2**53


def test_contenders_never_overlap(own, brokers, name):
    inside, fences = [], []

    def contend(session):
        for _ in range(15):
            command = session.acquire(name, wait_ms=FOREVER)
            fences.append(command.expect("granted").fence)
            inside.append(session)
            time.sleep(0.001)
            assert inside == [session]
            inside.clear()
            assert command.release().expect("released").was_held

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(contend, [own(broker.session()) for broker in brokers * 2]))
    assert fences == sorted(set(fences))


def test_any_broker_renews_and_releases_a_token(brokers, name):
    grant = brokers[0].acquire(name)
    assert 0 < grant.valid_ms <= 0.9 * LEASE_MS
    assert brokers[1].renew(grant.token, lease_ms=LONG_LEASE_MS).valid_ms > LEASE_MS
    assert brokers[2].release(grant.token).was_held
    assert not brokers[0].release(grant.token).was_held
    with refused("NOT_FOUND"):
        brokers[0].renew(grant.token)


def test_a_session_releases_a_token_from_elsewhere(own, broker, other, name):
    token = broker.acquire(name, lease_ms=LONG_LEASE_MS).token
    session = own(other.session())
    assert not session.command().release().expect("released").was_held
    assert session.command().release(token=token).expect("released").was_held
    assert_frees(broker, name)


def test_a_renewal_never_shortens_a_lease(rig, broker, name):
    token = broker.acquire(name, lease_ms=LONG_LEASE_MS).token
    broker.renew(token, lease_ms=1000)
    assert broker.inspect(name).holders[0].expires_in_ms > LONG_LEASE_MS / 2
    eventually(
        lambda: all(owner.client.pttl(name) > LONG_LEASE_MS / 2 for owner in rig.owners(name))
    )


def test_a_lapsed_holder_cannot_touch_its_successor(claims, broker, other, name):
    lapsed = broker.acquire(name, lease_ms=1000)
    successor = claims.take(other, name, Unary, wait_ms=FOREVER)
    assert successor.grant.fence > lapsed.fence
    with refused("NOT_FOUND"):
        broker.renew(lapsed.token)
    assert not broker.release(lapsed.token, keep_ms=LONG_LEASE_MS).was_held
    assert [holder.fence for holder in broker.inspect(name).holders] == [successor.grant.fence]
    assert successor.release()
    assert_frees(broker, name)


def test_a_fixed_lease_is_valid_for_less_time_than_it_excludes(claims, broker, other, name):
    sent = time.monotonic()
    grant = broker.acquire(name, lease_ms=1000)
    successor = claims.take(other, name, wait_ms=FOREVER)
    assert 0 < grant.valid_ms <= 900
    assert successor.events.arrived > sent + (grant.waited_ms + grant.valid_ms) / 1000


def test_streams_keep_their_holds_beyond_the_lease(claims, broker, other, name):
    holds = {
        f"{name}:hold": claims.take(broker, f"{name}:hold", lease_ms=2000),
        f"{name}:session": claims.take(broker, f"{name}:session", InSession, lease_ms=2000),
        f"{name}:shared": claims.take(broker, f"{name}:shared", lease_ms=2000, **SHARED),
    }
    with refused("ABORTED"):
        other.acquire(f"{name}:hold", wait_ms=2500)
    for lock, held in holds.items():
        for _ in range(2):
            assert 0 < held.events.expect("renewed").valid_ms <= 1800
        assert_busy(other, lock)
        assert held.release()


@each_stream
def test_validity_on_a_stream_is_within_the_brokers_lease(claims, broker, name, call):
    assert 0 < claims.take(broker, name, call, lease_ms=LONG_LEASE_MS).grant.valid_ms <= LEASE_MS


@each_stream
def test_a_hold_ends_with_its_stream(claims, broker, other, name, call):
    claims.take(broker, name, call, lease_ms=LONG_LEASE_MS).close()
    assert_frees(other, name)


def test_a_hold_released_by_token_ends_its_stream(claims, broker, name):
    held = claims.take(broker, name)
    assert held.release()
    held.events.expect("released")
    with refused("OK"):
        held.events.next()


def test_a_hold_released_through_another_broker_ends_its_stream(claims, broker, other, name):
    held = claims.take(broker, name)
    assert other.release(held.grant.token).was_held
    assert held.events.outcome()[0] in ("released", "lost")
    assert_frees(other, name)


def test_a_half_closed_session_frees_its_holds_and_waits(claims, broker, other, name):
    held = claims.take(broker, name, InSession, lease_ms=LONG_LEASE_MS)
    held.session.acquire(name, wait_ms=FOREVER, lease_ms=LONG_LEASE_MS)
    held.session.half_close()
    assert held.session.ended().code().name == "OK"
    assert_frees(other, name)


def test_a_session_echoes_a_time_that_the_clients_clock_has_reached(claims, broker, name):
    before = clock_ms()
    held = claims.take(broker, name, InSession)
    assert before <= held.session.echoed_ms <= clock_ms()


def test_a_session_cancels_a_wait_by_releasing_it(claims, broker, name):
    held = claims.take(broker, name)
    waiter = claims.queue(broker, name, InSession)
    assert not waiter.release()
    held.release()
    assert_frees(broker, name)
    waiter.events.expect_nothing()


@each_call
def test_a_repeated_request_id_returns_the_first_hold(claims, broker, other, name, call):
    first = claims.take(broker, name, Unary, request_id="r1")
    for through in (broker, other):
        repeat = claims.take(through, name, call, request_id="r1")
        assert (repeat.grant.token, repeat.grant.fence) == (first.grant.token, first.grant.fence)
    assert_busy(other, name, request_id="r2")
    assert repeat.release()
    assert_frees(other, name)


def test_a_request_id_makes_a_new_hold_once_the_first_has_ended(broker, name):
    first = broker.acquire(name, request_id="r")
    broker.release(first.token)
    assert broker.acquire(name, request_id="r").fence > first.fence


def test_a_request_id_does_not_tie_different_locks_together(broker, name):
    first, second = (
        broker.acquire(f"{name}:{n}", request_id="r", lease_ms=LONG_LEASE_MS) for n in (1, 2)
    )
    assert broker.release(first.token).was_held
    assert_busy(broker, f"{name}:2")
    assert broker.release(second.token).was_held
    assert_free(broker, f"{name}:1")


def test_a_cancelled_call_does_not_undo_its_retry(claims, brokers, name):
    chance = random.Random(1)
    tokens = {}
    for round in range(60):
        lock = f"{name}:{round}"
        request = pb.AcquireRequest(
            name=lock, request_id="r", lease_ms=LONG_LEASE_MS, wait_ms=FOREVER
        )
        first = brokers[0].stub.Acquire.future(request)
        time.sleep(chance.uniform(0, 0.001))
        first.cancel()
        tokens[lock] = brokers[round % 2].stub.Acquire(request, timeout=30).token
    eventually(lambda: brokers[0].status().waiters == 0)
    assert [lock for lock, token in tokens.items() if not brokers[2].release(token).was_held] == []


def test_a_retry_keeps_waiting_when_its_first_call_is_cancelled(claims, broker, other, name):
    held = claims.take(broker, name)
    first = claims.queue(broker, name, Unary, request_id="r")
    retry = claims.ask(other, name, Unary, request_id="r", wait_ms=FOREVER)
    eventually(lambda: other.status().waiters == 1)
    first.close()
    eventually(lambda: broker.status().waiters == 0)
    held.release()
    assert retry.granted().release()
    assert_frees(broker, name)


@each_stream
def test_a_stream_that_repeats_a_request_keeps_the_hold_when_the_first_ends(
    claims, broker, other, name, call
):
    first = claims.take(broker, name, call, request_id="r")
    retry = claims.take(other, name, call, request_id="r")
    first.close()
    eventually(lambda: broker.status().streams == 0)
    assert_busy(broker, name, wait_ms=100)
    assert retry.release()
    assert_frees(broker, name)
