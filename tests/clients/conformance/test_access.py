"""TLS, tokens, and a broker that is too old."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.clients.conformance.steps import (
    LEASE,
    LONG_LEASE_MS,
    TOKEN,
    wait_for_waiters,
    wait_until_gone,
)
from tests.clients.driver import Driver
from tests.support import HOST, Broker, Certificates, free_port, pb, rpc


@pytest.fixture(scope="module")
def guarded(redis, certificates):
    """Not a loopback listener, so a stream that merely breaks frees nothing."""
    settings = {
        "lockbroker.tls.cert": certificates.server.cert,
        "lockbroker.tls.key": certificates.server.key,
        "lockbroker.tls.client-ca": certificates.ca,
        "lockbroker.auth.token": TOKEN,
    }
    with Broker(redis, settings, lease=LEASE, host="0.0.0.0", wait="listening") as broker:
        yield broker


@pytest.fixture
def connect(client, own, guarded, certificates):
    proper = {"ca": certificates.ca, "token": TOKEN, **certificates.client._asdict()}
    return lambda **wrong: own(Driver(client, f"localhost:{guarded.port}", **proper | wrong))


def test_it_locks_over_tls_and_closing_frees_everything(connect, rival, redis, name):
    driver = connect()
    driver.held(name, lease=LONG_LEASE_MS, label="secure")
    driver.send("observe", name).expect("leader", "secure")
    driver.lock(name, lease=LONG_LEASE_MS)
    wait_for_waiters(rival, name, 1)
    assert driver.finish() == 0
    wait_until_gone(redis, name)


def test_a_wrong_token_fails_even_an_endless_wait(connect, name):
    driver = connect(token="not-the-right-one")
    message = " ".join(driver.lock(name).expect("error", "other"))
    assert "token" in message
    assert "not-the-right-one" not in message + driver.log


def test_a_broker_from_another_authority_is_not_trusted(connect, tmp_path, name):
    connect(ca=Certificates(tmp_path).ca).lock(name, wait=0).expect("error", "unavailable")


class OldBroker(rpc.BrokerServicer):
    """Answers as a broker does to a command that it does not know."""

    def Session(self, requests, _):
        failed = pb.Failed(code=grpc.StatusCode.INVALID_ARGUMENT.value[0], message="no command")
        for request in requests:
            events = [pb.SessionEvent(id=each.id, failed=failed) for each in request.commands]
            yield pb.SessionResponse(events=events, client_time_ms=request.client_time_ms)


def test_a_broker_that_knows_no_greeting_fails_even_an_endless_wait(client, own, request, name):
    address = f"{HOST}:{free_port()}"
    server = grpc.server(ThreadPoolExecutor(4))
    rpc.add_BrokerServicer_to_server(OldBroker(), server)
    server.add_insecure_port(address)
    server.start()
    request.addfinalizer(lambda: server.stop(0).wait())
    message = own(Driver(client, address)).lock(name).expect("error", "other")
    assert "upgrade the broker" in " ".join(message)
