"""Which ends of a stream free its locks at once, and which leave them to run out."""

import signal
import socket
import time

import pytest

from tests.integration.claims import (
    FOREVER,
    LONG_LEASE_MS,
    Hold,
    InSession,
    assert_busy,
    assert_free,
    assert_frees,
    each_stream,
)
from tests.integration.holder import Holder
from tests.support import (
    HOST,
    Beacon,
    Broker,
    Client,
    GrpcProxy,
    Proxy,
    eventually,
    pb,
    refused,
    throughout,
)
from tests.support.streams import clock_ms, take

each_socket = pytest.mark.parametrize("unix", [False, True], ids=["tcp", "unix"])


@pytest.fixture
def patient(own, redis):
    """A broker on which nothing runs out during a test, so a lock that frees was freed."""
    return own(Broker(redis, lease=600))


def stays_held(broker, name):
    throughout(0.5, lambda: broker.inspect(name).holders)


@each_stream
@each_socket
def test_a_local_cancel_frees_and_a_closed_connection_does_not(
    own, claims, redis, name, call, unix
):
    broker = own(Broker(redis, lease=600, unix=unix))
    own(Holder(broker, name=name, proof=False)).close()
    eventually(lambda: broker.status().streams == 0)
    claims.take(broker, f"{name}:cancelled", call).close()
    assert_frees(broker, f"{name}:cancelled")
    stays_held(broker, name)


@each_stream
def test_a_tunnel_that_closes_unheard_frees_nothing_that_is_still_valid(
    own, claims, broker, name, call
):
    tunnel = own(Proxy(broker))
    sent = time.monotonic()
    held = claims.take(own(Client(tunnel.address)), name, call, lease_ms=LONG_LEASE_MS)
    tunnel.cut()
    successor = claims.take(broker, name, wait_ms=FOREVER)
    assert successor.events.arrived > sent + held.grant.valid_ms / 1000


def test_a_cancel_after_a_greeting_frees_nothing_and_a_half_close_does(own, patient, name):
    first = own(patient.greeted())
    held = take(first, name)
    first.close()
    stays_held(patient, name)

    second = own(patient.greeted(first.key))
    second.again(held).expect("renewed")
    second.half_close()
    assert second.ended().code().name == "OK"
    assert_frees(patient, name)


def test_a_client_whose_cancel_is_a_half_close_lets_go_by_saying_goodbye(own, patient, name):
    patient.metadata = [("lockbroker-half-close-is-cancel", "1")]
    first = own(patient.greeted())
    held = take(first, name)
    first.half_close()
    first.ended()
    stays_held(patient, name)

    second = own(patient.greeted(first.key))
    second.again(held).expect("renewed")
    second.command(0).release()
    assert_frees(patient, name)


def test_death_is_watched_for_as_long_as_a_hold_is_kept(own, broker, name):
    beacon = own(Beacon())
    session = own(own(Client(broker.address, beacon=beacon)).greeted())
    take(session, name, lease_ms=LONG_LEASE_MS)
    session.close()
    throughout(broker.lease * 1.2, lambda: broker.inspect(name).holders)
    beacon.close()
    assert_frees(broker, name)


@each_socket
def test_a_killed_holder_on_bare_stubs_passes_its_lock_on(own, claims, redis, name, unix):
    broker = own(Broker(redis, lease=600, unix=unix))
    holder = own(Holder(broker, name=name))
    waiter = claims.queue(broker, name)
    holder.close()
    waiter.granted()


def test_a_holder_that_is_killed_while_frozen_passes_its_lock_on(own, patient, name):
    tunnel = own(Proxy(patient))
    holder = own(Holder(tunnel, name=name))
    holder.process.send_signal(signal.SIGSTOP)
    tunnel.cut()
    stays_held(patient, name)
    holder.close()
    assert_frees(patient, name)


def test_death_frees_a_sessions_holds_and_places(own, claims, patient, name):
    beacon = own(Beacon())
    session = own(own(Client(patient.address, beacon=beacon)).greeted())
    assert session.welcome.sees_death
    take(session, name)
    claims.take(patient, f"{name}:awaited")
    session.acquire(f"{name}:awaited", wait_ms=FOREVER)
    eventually(lambda: patient.inspect(f"{name}:awaited").waiters)

    session.close()
    stays_held(patient, name)  # the port is still open
    beacon.close()
    assert_frees(patient, name)
    eventually(lambda: not patient.inspect(f"{name}:awaited").waiters)


def test_death_is_found_though_a_child_keeps_the_connection_open(own, patient, name):
    beacon = own(Beacon())
    session = own(own(Client(patient.address, beacon=beacon)).greeted())
    take(session, name)
    session.heartbeat = None
    beacon.close()
    assert_frees(patient, name)
    assert "lockbroker-proof" in session.ended().details()


@pytest.mark.parametrize("port", ["closed", "another's", "mute"])
def test_a_port_that_is_not_the_clients_own_proves_nothing(own, patient, name, port):
    """So it is for a client at the far end of a tunnel."""
    beacon = own(Beacon())
    if port == "another's":
        beacon.nonce = "0" * 32
    else:
        beacon.close()
    if port == "mute":
        beacon.close = own(socket.create_server((HOST, beacon.port))).close
    session = own(own(Client(patient.address, beacon=beacon)).greeted())
    assert not session.welcome.sees_death
    take(session, name)
    beacon.close()
    session.close()
    stays_held(patient, name)


def test_the_broker_dials_nothing_for_a_client_beyond_loopback(own, redis):
    broker = own(Broker(redis, {"lockbroker.auth.token": "t" * 32}, host="0.0.0.0"))
    beacon = own(Beacon())
    session = own(own(Client(broker.address, token="t" * 32, beacon=beacon)).greeted())
    assert (session.welcome.sees_death, beacon.dialled) == (False, 0)


@pytest.mark.parametrize(
    "proof", ["", "7", "0:" + "a" * 32, "65536:" + "a" * 32, "7:abc", "7:" + "g" * 32]
)
def test_a_malformed_proof_is_refused(broker, name, proof):
    broker.metadata = [("lockbroker-proof", proof)]
    with refused("INVALID_ARGUMENT", "lockbroker-proof"):
        broker.hold(name).next()


def test_one_clients_timeout_delays_no_other_clients_lock(own, claims, redis, name):
    broker = own(Broker(redis, lease=3))
    killed = own(Holder(broker, name=name))
    own(Holder(broker, name=f"{name}:frozen")).process.send_signal(signal.SIGSTOP)
    broker.wait_for_log("stopped answering")

    fresh = claims.take(broker, f"{name}:fresh", Hold, lease_ms=LONG_LEASE_MS)
    fresh.close()
    killed.close()
    for each in (name, f"{name}:fresh"):
        assert broker.acquire(each, wait_ms=30_000).waited_ms < fresh.grant.valid_ms / 2


def test_a_frozen_holder_on_a_unix_socket_loses_its_lock(own, claims, redis, name):
    broker = own(Broker(redis, unix=True))
    holder = own(Holder(broker, name=name, lease_ms=LONG_LEASE_MS))
    holder.process.send_signal(signal.SIGSTOP)
    frozen = time.monotonic()
    assert claims.take(broker, name, wait_ms=FOREVER).events.arrived - frozen >= broker.lease


@each_socket
def test_a_holder_that_only_listens_is_not_silent(own, claims, redis, name, unix):
    broker = own(Broker(redis, unix=unix))
    held = claims.take(own(Client(broker.address)), name)
    held.events.expect_nothing(2 * broker.lease)
    assert held.release()


@each_stream
def test_a_broker_that_has_stalled_does_not_take_its_clients_for_silent(claims, broker, name, call):
    held = broker.acquire(name, lease_ms=LONG_LEASE_MS)
    waiter = claims.queue(broker, name, call)
    broker.freeze()
    time.sleep(broker.lease * 1.8)
    broker.thaw()
    broker.release(held.token)
    waiter.granted()


@pytest.mark.parametrize("greets", [True, False], ids=["greeted", "bare"])
def test_a_silent_client_behind_a_proxy_that_answers_pings_loses_its_lock_only_when_invalid(
    own, claims, broker, name, greets
):
    client = own(Client(own(GrpcProxy(broker)).address))
    session = own(client.greeted() if greets else client.session())
    held = take(session, name)
    session.heartbeat = None
    successor = claims.take(broker, name, wait_ms=FOREVER)
    assert session.ended().code().name == "UNAVAILABLE"
    assert held.deadline_ms / 1000 < successor.events.arrived


def test_a_proxys_cancel_frees_nothing_after_a_greeting(own, patient, name):
    session = own(own(Client(own(GrpcProxy(patient, half_closes=False)).address)).greeted())
    take(session, name)
    session.close()
    eventually(lambda: patient.status().streams == 0)
    stays_held(patient, name)


def test_a_client_that_stalls_twice_is_never_valid_beside_its_successor(own, claims, broker, name):
    session = own(broker.greeted())
    held = take(session, name)
    session.heartbeat = None
    time.sleep(broker.lease * 0.75)
    stalled_until = held.deadline_ms
    session.send(pb.SessionCommand(id=held.id + 1, abandon={}))  # it wakes for one request
    successor = claims.take(broker, name, wait_ms=FOREVER)
    assert stalled_until <= held.deadline_ms < successor.events.arrived * 1000


def test_a_silent_clients_hold_is_kept_for_its_own_lease_and_then_confirmed(own, broker, name):
    first = own(broker.greeted())
    held = take(first, name, lease_ms=LONG_LEASE_MS)
    assert held.grant.valid_ms <= broker.lease * 1000
    assert held.grant.grace_ms == LONG_LEASE_MS - broker.lease * 1000
    first.heartbeat = None
    first.ended()
    eventually(lambda: clock_ms() > held.deadline_ms + broker.lease * 500)
    assert_busy(broker, name)

    resumed = own(broker.greeted(first.key)).again(held)
    assert resumed.expect("renewed").valid_ms > 0
    assert [party.fence for party in broker.inspect(name).holders] == [held.grant.fence]


def test_an_abandoned_hold_is_renewed_no_more(own, claims, broker, name):
    held = take(own(broker.greeted()), name, lease_ms=LONG_LEASE_MS)
    assert held.send(abandon={}).expect("lost").reason == pb.Lost.REASON_SILENT
    assert claims.take(broker, name, wait_ms=FOREVER).events.arrived > held.deadline_ms / 1000


def test_a_cancelled_wait_frees_a_grant_that_was_never_read(own, patient, name):
    first = own(patient.greeted())
    unread = take(first, name)
    first.close()
    second = own(patient.greeted(first.key))
    with second.batch():
        withdrawn = second.again(unread, resume=False).release()
    withdrawn.expect("released")
    assert_free(patient, name)


def test_a_release_by_token_is_a_loss_after_a_greeting(own, claims, broker, name):
    held = take(own(broker.greeted()), name)
    bare = claims.take(broker, f"{name}:bare", InSession)
    for token in (held.token, bare.grant.token):
        broker.release(token)
    assert held.expect("lost").reason == pb.Lost.REASON_RELEASED
    bare.events.expect("released")
