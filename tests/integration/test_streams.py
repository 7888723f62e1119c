"""How streams end, idle and back up."""

import itertools
import os
import threading
import time

import pytest

from tests.integration.claims import (
    FOREVER,
    LONG_LEASE_MS,
    InSession,
    assert_busy,
    assert_free,
    assert_frees,
    each_stream,
)
from tests.support import Broker, Client, Proxy, eventually, pb, refused, throughout

TOKEN = "a-secret-for-this-test"
MEGABYTE = 1 << 20


@pytest.fixture
def remote(own, redis):
    """A broker whose listener reaches beyond loopback, so that a proxy might stand before it."""
    settings = {"lockbroker.auth.token": f"plain-{TOKEN}", "lockbroker.auth.admin-token": TOKEN}
    return own(Broker(redis, settings, host="0.0.0.0", token=TOKEN, lease=3))


@pytest.fixture
def measured(own, redis):
    """A broker whose resident size shows what it keeps, even under AddressSanitizer."""
    options = f"{os.environ.get('ASAN_OPTIONS', '')}:quarantine_size_mb=1"
    return own(Broker(redis, lease=None, env={"ASAN_OPTIONS": options}))


@each_stream
def test_a_remote_stream_that_is_cut_keeps_its_hold_while_the_client_may_trust_it(
    own, claims, remote, name, call
):
    proxy = own(Proxy(remote))
    sent = time.monotonic()
    held = claims.take(own(Client(proxy.address, token=TOKEN)), name, call)
    proxy.cut()
    successor = claims.take(remote, name, wait_ms=FOREVER)
    assert successor.events.arrived > sent + held.grant.valid_ms / 1000


def test_a_remote_stream_that_is_cut_leaves_the_queue_at_once(own, claims, remote, name):
    held = claims.take(remote, name)
    claims.queue(remote, name, lease_ms=LONG_LEASE_MS).close()
    eventually(lambda: remote.inspect(name).waiter_count == 0)
    held.release()
    assert_free(remote, name)


def test_a_remote_session_frees_its_holds_by_half_closing(claims, remote, name):
    claims.take(remote, name, InSession, lease_ms=LONG_LEASE_MS).session.half_close()
    assert_frees(remote, name)


def test_validity_ends_with_the_streams_deadline(own, redis, name):
    broker = own(Broker(redis, lease=60))
    hold = own(broker.hold(f"{name}:hold", timeout=2))
    command = own(broker.session(timeout=2)).acquire(f"{name}:session")
    for events in (hold, command):
        assert 0 < events.expect("granted").valid_ms <= 2020  # gRPC rounds deadlines up
    assert_frees(broker, f"{name}:hold")
    assert_frees(broker, f"{name}:session")


def test_a_waiter_leaves_the_queue_at_its_calls_deadline(claims, broker, name):
    held = claims.take(broker, name)
    with refused("DEADLINE_EXCEEDED"):
        broker.stub.Acquire(
            pb.AcquireRequest(name=name, wait_ms=FOREVER, lease_ms=LONG_LEASE_MS), timeout=0.3
        )
    eventually(lambda: broker.inspect(name).waiter_count == 0)
    held.release()
    assert_free(broker, name)


def test_a_client_may_ping_every_second_on_an_idle_stream(own, claims, redis, name):
    broker = own(Broker(redis, lease=60))  # no renewal comes between the pings
    pings = {"grpc.keepalive_time_ms": 1000, "grpc.http2.max_pings_without_data": 0}
    held = claims.take(own(Client(broker.address, options=pings)), name)
    held.events.expect_nothing(6)
    assert_busy(broker, name)
    assert held.release()


def test_a_session_outlives_what_it_held(claims, broker, name):
    held = claims.take(broker, name, InSession, max_hold_ms=1000)
    held.events.expect("lost")
    assert not held.release()
    held.events.send(acquire={"name": name, "wait_ms": FOREVER}).expect("granted")


def test_status_counts_streams_holds_and_waiters(claims, broker, name):
    def counts():
        status = broker.status()
        return status.streams, status.holds, status.waiters

    held, waiter = claims.take(broker, name), claims.queue(broker, name, InSession)
    assert counts() == (2, 1, 1)
    waiter.close()
    held.close()
    eventually(lambda: counts() == (0, 0, 0))


def test_a_client_that_sends_without_reading_is_held_back(measured, name):
    request = pb.SessionRequest(commands=[{"id": n, "acquire": {}} for n in range(1, 10_001)])
    sent = []

    def flood():
        for _ in range(2000):
            sent.append(time.monotonic())
            yield request

    before = measured.memory()
    call = measured.stub.Session(flood())
    eventually(lambda: sent and time.monotonic() - sent[-1] > 1)
    assert len(sent) < 2000
    assert measured.memory() - before < 100 * MEGABYTE
    assert_free(measured, name)
    call.cancel()


def test_a_stream_that_cannot_be_told_of_its_end_still_loses_its_holds(redis, broker, name):
    redis.client.setrange(f"{name}:value", MEGABYTE, "x")
    unread = [{"id": n, "get_or_load": {"key": f"{name}:value"}} for n in range(2, 200)]

    def requests():
        yield pb.SessionRequest(commands=[{"id": 1, "acquire": {"name": name}}], client_time_ms=1)
        eventually(lambda: broker.inspect(name).holders)
        yield pb.SessionRequest(commands=unread, client_time_ms=2)
        half_closed.set()

    half_closed = threading.Event()
    call = broker.stub.Session(requests())
    assert half_closed.wait(30)
    assert_frees(broker, name)
    call.cancel()


@pytest.mark.parametrize("distinct", [1, 300], ids=["one key", "many keys"])
def test_unread_cached_values_do_not_pile_up(own, redis, measured, name, distinct):
    keys = [f"{name}:{n}" for n in range(distinct)]
    for key in keys:
        redis.client.setrange(key, MEGABYTE, "x")
    commands = [{"id": n, "get_or_load": {"key": keys[n % distinct]}} for n in range(1, 601)]
    done = threading.Event()
    before = measured.memory()
    call = measured.stub.Session(
        itertools.chain([pb.SessionRequest(commands=commands)], iter(done.wait, True))
    )
    try:
        throughout(2, lambda: measured.memory() - before < 200 * MEGABYTE)
        assert_free(measured, name)
    finally:
        call.cancel()
        done.set()


def test_fills_do_not_pile_up_while_redis_stalls(own, redis, measured, name):
    token = own(measured.get_or_load(name)).expect("granted").token
    fills = ({"id": n, "fill": {"token": token, "value": bytes(MEGABYTE)}} for n in range(1, 501))
    before = measured.memory()
    redis.freeze()
    call = measured.stub.Session(pb.SessionRequest(commands=[fill]) for fill in fills)
    throughout(2, lambda: measured.memory() - before < 100 * MEGABYTE)
    call.cancel()


def test_a_session_is_still_read_while_redis_leaves_its_last_command_unanswered(own, redis, name):
    broker = own(Broker(redis, lease=600))  # so that Redis is not given up on meanwhile
    session = own(broker.session())
    for _ in range(20):  # as a client that awaits each answer, of a Redis that is near
        command = session.acquire(name)
        command.expect("granted")
        command.release().expect("released")

    redis.freeze()
    unanswered = session.acquire(name, wait_ms=FOREVER)
    with refused("INVALID_ARGUMENT"):
        session.acquire("").next()
    redis.thaw()
    unanswered.expect("granted")
