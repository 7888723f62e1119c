"""`max_hold_ms`, for holders that hang, and `keep_ms`, for jobs that must run once."""

import time

import grpc

from tests.integration.claims import (
    FOREVER,
    LONG_LEASE_MS,
    InSession,
    Unary,
    assert_busy,
    each_call,
    each_stream,
)
from tests.support import eventually, pb, refused


@each_stream
def test_a_hung_holder_loses_the_lock_at_its_limit(claims, broker, other, name, call):
    sent = time.monotonic()
    hung = claims.take(broker, name, call, max_hold_ms=1000)
    assert 0 < hung.grant.valid_ms <= 1000
    successor = claims.take(other, name, wait_ms=FOREVER)
    assert successor.events.arrived > sent + hung.grant.valid_ms / 1000
    assert hung.events.expect("lost").reason == pb.Lost.REASON_MAX_HOLD


def test_no_renewal_reaches_past_the_limit(broker, other, name):
    grant = broker.acquire(name, lease_ms=LONG_LEASE_MS, max_hold_ms=1000)
    assert grant.valid_ms <= 1000

    def lapsed():
        try:
            assert other.renew(grant.token, lease_ms=LONG_LEASE_MS).valid_ms <= 1000
        except grpc.RpcError as error:
            return error.code() == grpc.StatusCode.NOT_FOUND

    eventually(lapsed)
    assert other.acquire(name, wait_ms=FOREVER).fence > grant.fence


def test_the_limit_counts_from_the_grant(claims, broker, other, name):
    held = claims.take(other, name)
    waiter = claims.queue(broker, name, max_hold_ms=1000)
    waiter.events.expect_nothing(1)
    held.release()
    assert waiter.granted().grant.valid_ms > 0


@each_call
def test_a_kept_lock_keeps_others_out_after_its_release(claims, broker, other, name, call):
    job = claims.take(broker, name, call, label="nightly")
    assert job.release(keep_ms=LONG_LEASE_MS)
    job.close()
    assert_busy(broker, name)
    assert_busy(other, name)
    (kept,) = other.inspect(name).holders
    assert (kept.kept, kept.label) == (True, "nightly")
    assert kept.expires_in_ms > LONG_LEASE_MS / 2


def test_a_kept_lock_passes_on_when_its_time_is_up(claims, broker, other, name):
    job = claims.take(broker, name, Unary)
    waiter = claims.queue(other, name)
    released = time.monotonic()
    job.release(keep_ms=500)
    assert waiter.granted().events.arrived - released >= 0.49


def test_a_kept_hold_has_ended_for_its_own_holder_too(claims, broker, name):
    job = claims.take(broker, name, Unary, reentry_key="k", request_id="r")
    job.release(keep_ms=LONG_LEASE_MS)
    assert not job.release()
    with refused("NOT_FOUND"):
        broker.renew(job.grant.token)
    assert_busy(broker, name, reentry_key="k")
    assert_busy(broker, name, request_id="r")
    assert broker.inspect(name).holders[0].kept


def test_renewing_a_streams_token_promises_no_time_past_the_limit(claims, broker, other, name):
    held = claims.take(broker, name, max_hold_ms=20_000, lease_ms=LONG_LEASE_MS)
    assert other.renew(held.grant.token).valid_ms <= 20_000


def test_a_release_sent_just_before_a_half_close_still_keeps_the_lock(claims, broker, other, name):
    job = claims.take(broker, name, InSession)
    job.events.release(keep_ms=LONG_LEASE_MS)
    job.session.half_close()
    job.session.ended()
    eventually(lambda: other.inspect(name).holders[0].kept)
