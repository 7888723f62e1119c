"""The Python client's own gRPC transport, against peers that are not brokers."""

import socket
import threading
from contextlib import suppress

import grpc
import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived

import lockbroker
from tests.support import HOST, Broker


@pytest.fixture
def peer(own):
    """`peer(answer)` gives a client of a server that calls `answer(http)` for each request."""
    listener = own(socket.create_server((HOST, 0)))

    def serve(answer):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, suppress(ConnectionError):
                    http = H2Connection(H2Configuration(client_side=False))
                    http.initiate_connection()
                    while data := connection.recv(1 << 16):
                        asked = any(isinstance(e, RequestReceived) for e in http.receive_data(data))
                        if asked:
                            answer(http)
                        connection.sendall(http.data_to_send())

    def start(answer):
        threading.Thread(target=serve, args=[answer], daemon=True).start()
        return own(lockbroker.Client(f"{HOST}:{listener.getsockname()[1]}"))

    yield start
    listener.shutdown(socket.SHUT_RDWR)


def headers(status, *more):
    return lambda http: http.send_headers(1, [(":status", status), *more], end_stream=True)


def oversized(http):
    http.send_headers(1, [(":status", "200")])
    http.send_data(1, b"\0\xff\xff\xff\xff")


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        (headers("503"), "UNAVAILABLE", "HTTP status 503"),
        (headers("403"), "PERMISSION_DENIED", "HTTP status 403"),
        (
            headers("200", ("grpc-status", "16"), ("grpc-message", "s%C3%BC%C3%9F")),
            "UNAUTHENTICATED",
            "süß",
        ),
        (headers("200", ("grpc-status", "13")), "UNAVAILABLE", "INTERNAL"),
        (lambda http: http.reset_stream(1), "UNAVAILABLE", "ended the stream"),
        (oversized, "UNAVAILABLE", "not a broker's"),
    ],
)
def test_what_a_proxy_or_a_stranger_answers_becomes_an_error(peer, name, answer, code, words):
    client = peer(answer)
    for call in (client.lock(name, wait=0).acquire, lambda: client.leader(name)):
        with pytest.raises(lockbroker.LockbrokerError, match=words) as caught:
            call()
        assert caught.value.code is grpc.StatusCode[code]


def test_a_name_that_never_resolves_does_not_outlast_the_wait(own, monkeypatch, name):
    over = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: over.wait() and [])
    try:
        with pytest.raises(lockbroker.UnavailableError, match="did not answer"):
            own(lockbroker.Client("broker.invalid:7379")).lock(name, wait=0).acquire()
    finally:
        over.set()


@pytest.mark.parametrize("form", ["unix:{path}", "unix://{path}", "dns:///localhost:{port}"])
def test_the_forms_of_an_address(own, redis, name, form):
    broker = own(Broker(redis, unix="unix" in form))
    address = form.format(path=broker.address.removeprefix("unix:"), port=broker.port)
    assert own(lockbroker.Client(address)).leader(name) is None
