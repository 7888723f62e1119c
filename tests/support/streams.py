"""Thin readers of the broker's streams. They keep no lock state: tests see the raw events."""

import contextlib
import itertools
import queue
import secrets
import socket
import threading
import time

import grpc

from lockbroker.v1 import broker_pb2 as pb

from .ports import HOST
from .process import Closing
from .waiting import PATIENCE

_CODES = {code.value[0]: code for code in grpc.StatusCode}


class StatusError(grpc.RpcError):
    """A `failed` event, or the end of a stream, in the shape of a failed call."""

    def __init__(self, code, details, opens_in_ms=0):
        super().__init__(f"{code.name}: {details}")
        self._code = code
        self._details = details
        self.opens_in_ms = opens_in_ms

    def code(self):
        return self._code

    def details(self):
        return self._details


@contextlib.contextmanager
def refused(code, *words):
    """Asserts that the block raises the status named `code`, with all of `words` in its message."""
    try:
        yield
    except grpc.RpcError as error:
        assert error.code().name == code, (
            f"expected {code}, got {error.code().name}: {error.details()}"
        )
        assert all(word in error.details() for word in words), (
            f"expected {words} in {error.details()!r}"
        )
    else:
        raise AssertionError(f"expected {code}, but it succeeded")


def clock_ms():
    return int(time.monotonic() * 1000)


class Events:
    """The events of one call, or of one id of a Session, in order of arrival.

    `arrived` is the monotonic time at which the event last taken was received.
    """

    def __init__(self):
        self._inbox = queue.SimpleQueue()
        self._end = None
        self.arrived = None

    def put(self, event):
        self._inbox.put((time.monotonic(), event))

    def next(self, timeout=PATIENCE):
        """The next message. Raises StatusError for `failed`, and for any end of the stream."""
        if self._end:
            raise self._end
        try:
            self.arrived, event = self._inbox.get(timeout=max(timeout, 0))
        except queue.Empty:
            raise TimeoutError("no event came") from None
        if isinstance(event, StatusError):
            self._end = event
            raise event
        if isinstance(event, pb.SessionEvent) and event.HasField("failed"):
            raise StatusError(
                _CODES[event.failed.code], event.failed.message, event.failed.opens_in_ms
            )
        return event

    def outcome(self, timeout=PATIENCE):
        """The next event that is no renewal, as (kind, body)."""
        deadline = time.monotonic() + timeout
        while True:
            event = self.next(deadline - time.monotonic())
            if (kind := event.WhichOneof("kind")) != "renewed":
                return kind, getattr(event, kind)

    def expect(self, kind, timeout=PATIENCE):
        """The body of the next event, which must be of that kind. Skips unasked-for renewals."""
        if kind == "renewed":
            event = self.next(timeout)
            assert event.HasField(kind), f"expected {kind}, got {event}"
            return event.renewed
        actual, body = self.outcome(timeout)
        assert actual == kind, f"expected {kind}, got {actual} {body}"
        return body

    def expect_nothing(self, seconds=0):
        """Asserts that nothing but renewals has come, or comes in that time."""
        with contextlib.suppress(TimeoutError):
            raise AssertionError(f"expected nothing, got {self.outcome(seconds)}")


def _read(call, deliver):
    """Passes on each message of `call`, and returns how it ended."""
    with contextlib.suppress(grpc.RpcError):
        for message in call:
            deliver(message)
    return StatusError(call.code(), call.details() or "the stream ended")


class Call(Events, Closing):
    """A Hold, GetOrLoad or Watch call, read in the background. Closing cancels it."""

    def __init__(self, call):
        super().__init__()
        self.call = call
        threading.Thread(target=lambda: self.put(_read(call, self.put)), daemon=True).start()

    def close(self):
        self.call.cancel()


class Command(Events):
    """One id of a Session. Its methods send, and return it so that `expect` can follow."""

    def __init__(self, session, id):
        super().__init__()
        self.id = id
        self.first = None  # the fields of the command that began it
        self.generation = 0
        self.token = None
        self.deadline_ms = 0  # the latest that any event has given
        self._session = session

    def send(self, **kind):
        self.first = self.first or {"asked_at_ms": clock_ms(), **kind}
        self._session.send(pb.SessionCommand(id=self.id, **kind))
        return self

    def release(self, **fields):
        return self.send(release=fields)

    def fill(self, **fields):
        return self.send(fill=fields)


class Session(Closing):
    """A Session that sends its clock every `heartbeat` seconds; None keeps it silent.

    Closing cancels it, unlike `half_close`.
    """

    def __init__(self, open_call, heartbeat=0.5):
        self.heartbeat = heartbeat
        self._ids = itertools.count(1)
        self._commands = {}
        self._outbox = queue.SimpleQueue()
        self._batch = None
        self._end = None
        self.echoed_ms = 0
        self.call = open_call(self._requests())
        self._reader = threading.Thread(target=self._run, daemon=True)
        self._reader.start()

    def _requests(self):
        while True:
            try:
                commands = self._outbox.get(timeout=self.heartbeat)
            except queue.Empty:
                commands = []
            if commands is None:
                return
            yield pb.SessionRequest(commands=commands, client_time_ms=clock_ms())

    def _run(self):
        self._end = _read(self.call, self._deliver)
        for command in list(self._commands.values()):
            command.put(self._end)

    def _deliver(self, response):
        self.echoed_ms = response.client_time_ms
        for event in response.events:
            command = self._commands[event.id]
            command.token = event.granted.token or command.token
            if valid_ms := event.granted.valid_ms or event.renewed.valid_ms:
                command.deadline_ms = max(command.deadline_ms, response.client_time_ms + valid_ms)
            command.put(event)

    def command(self, id=None):
        """A new id, with nothing sent yet."""
        command = Command(self, next(self._ids) if id is None else id)
        self._commands[command.id] = command
        if self._end:
            command.put(self._end)
        return command

    def send(self, command):
        if self._batch is None:
            self._outbox.put([command])
        else:
            self._batch.append(command)

    @contextlib.contextmanager
    def batch(self):
        """Sends all the commands of the block in one request."""
        self._batch = []
        yield
        self._outbox.put(self._batch)
        self._batch = None

    def acquire(self, name, **fields):
        return self.command().send(acquire={"name": name, **fields})

    def get_or_load(self, key, **fields):
        return self.command().send(get_or_load={"key": key, **fields})

    def invalidate(self, key):
        return self.command().send(invalidate={"key": key})

    def greet(self, key=None, **fields):
        """Greets, with a new key unless one is given, and awaits `welcome`."""
        self.key = key or secrets.token_bytes(16)
        greeting = {"session_key": self.key, **fields}
        self.welcome = self.command(0).send(greeting=greeting).expect("welcome")
        self.heartbeat = self.welcome.heartbeat_ms / 1000
        self._outbox.put([])
        return self

    def again(self, earlier, *, resume=True, **kind):
        """Sends the command that began `earlier` again, or `kind` in its place."""
        command = self.command(earlier.id)
        command.first, command.generation = earlier.first, earlier.generation + 1
        fields = {"asked_at_ms": clock_ms(), **kind} if kind else dict(earlier.first)
        if resume and earlier.token:
            command.token, command.deadline_ms = earlier.token, earlier.deadline_ms
            fields["resume"] = {"token": earlier.token, "deadline_ms": earlier.deadline_ms}
        return command.send(generation=command.generation, **fields)

    def half_close(self):
        self._outbox.put(None)

    def ended(self, timeout=PATIENCE):
        """Waits for the stream to end, and returns its status as a StatusError."""
        self._reader.join(timeout)
        assert self._end, "the stream is still open"
        return self._end

    def close(self):
        self.call.cancel()


def take(session, name, **fields):
    """Returns an acquire of the Session once it has its `grant`."""
    held = session.acquire(name, **fields)
    held.grant = held.expect("granted")
    return held


def ask_for(session, names, **fields):
    """Sends an acquire for each name, in requests that stay within gRPC's size."""
    commands = []
    for first in range(0, len(names), 5000):
        with session.batch():
            commands += [session.acquire(name, **fields) for name in names[first : first + 5000]]
    return commands


class Beacon(Closing):
    """A client's proof of death. To a broker, closing it is that death."""

    def __init__(self):
        self.nonce = secrets.token_hex(16)
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self.metadata = [("lockbroker-proof", f"{self.port}:{self.nonce}")]
        self.dialled = 0
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                with self._listener.accept()[0] as connection, contextlib.suppress(OSError):
                    self.dialled += 1
                    connection.sendall(self.nonce.encode())

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
