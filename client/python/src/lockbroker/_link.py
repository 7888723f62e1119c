"""Carries a Session over one stream after another."""

import secrets
import selectors
import socket
import threading
from abc import abstractmethod
from contextlib import ExitStack, suppress
from math import inf
from typing import Any, Final

from grpc import StatusCode

from lockbroker._beacon import Beacon
from lockbroker._endpoint import Endpoint
from lockbroker._errors import CLOSED, FORKED, SILENT, Failure
from lockbroker._owner import this_process
from lockbroker._process import now
from lockbroker._session import ASKING, ENDING, HELD, RELEASE_WAIT, Session, log
from lockbroker._stream import Stream
from lockbroker._worker import Worker
from lockbroker.v1 import broker_pb2 as pb

_IDLE_LIMIT: Final = 10.0  # an unused stream ends, and with it the thread
_FIRST_PAUSE: Final = 0.05
_LONGEST_PAUSE: Final = 0.25
_TOO_OLD: Final = Failure(
    StatusCode.FAILED_PRECONDITION, "the broker is older than this client: upgrade the broker"
)


class Link(Worker):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self.session = Session()
        self._endpoint = endpoint
        greeting = pb.Greeting(session_key=secrets.token_bytes(16), owner=this_process())
        self._greeting = pb.SessionCommand(greeting=greeting)
        self._proof: list[tuple[str, str]] = []
        self._stream: Stream | None = None
        self._dial_at = self._pause = self._stop_at = 0.0
        self._closers: list[object] = []

    def close(self, time: float, waiter: object) -> None:
        """A step. Awaits releases, half-closes the stream, and wakes `waiter` when that ends."""
        self.session.closed = True
        self.session.stop(time, CLOSED, ASKING, HELD)
        self._closers.append(waiter)
        self._stop_at = time + RELEASE_WAIT

    def shares_broker_with(self, other: "Link") -> bool:
        """Never true of a forked child's copy."""
        return self._endpoint.address == other._endpoint.address and not self.is_inherited

    @abstractmethod
    def _wake(self, waiters: list[Any]) -> None:
        """Wakes the callers whom the Session has answered."""

    def _serve(self) -> None:
        self.session.alarm = now()  # having been idle is no stall
        with ExitStack() as ending:
            self._proof = []
            with suppress(OSError):
                beacon = Beacon()
                ending.enter_context(beacon.socket)
                self._selector.register(beacon.socket, selectors.EVENT_READ, beacon.answer)
                self._proof = [beacon.metadata]
            ending.callback(self._stop)  # first: no hold may be valid once the beacon closes
            while not self.is_inherited and self._take_turn():
                self._wake_callers()
                dial_at = self._dial_at if self.session.commands else inf
                self._sleep(min(self.session.alarm, self._stop_at, dial_at))

    def _take_turn(self) -> bool:
        """False once there is no more to do."""
        session, time = self.session, now()
        if time >= session.alarm and not session.tick(time):
            self._break(SILENT)
        if (self.inbox or session.commands) and not session.closed:
            self._stop_at = time + _IDLE_LIMIT
        self._take_steps()
        if session.commands and time >= self._dial_at:
            self._dial_at = inf
            threading.Thread(target=self._dial, name="lockbroker-dial", daemon=True).start()
        if self._stream is not None:
            self._write(self._stream)
        if session.commands and not session.closed:
            return True
        return time < self._stop_at and bool(session.commands or session.welcome or self.inbox)

    def _stop(self) -> None:
        self.session.stop(now(), FORKED if self.is_inherited else CLOSED, ASKING, HELD, ENDING)
        self._break(CLOSED)
        self._dial_at = self._pause = 0
        self.session.woken += self._closers
        self._closers = []
        self._wake_callers()

    def _wake_callers(self) -> None:
        if woken := self.session.woken:
            self.session.woken = []
            self._wake(woken)

    def _dial(self) -> None:
        """Has a thread of its own, since a name can take longer to resolve than a hold lasts."""
        self.post(self._greet, self._endpoint.dial())

    def _greet(self, time: float, connection: socket.socket | Failure) -> None:
        if isinstance(connection, Failure):
            if self._stream is None:
                self._break(connection)
        elif self._stream is not None:  # another attempt was quicker
            connection.close()
        else:
            self._dial_at = inf
            self._stream = Stream(connection, self._endpoint.headers("Session") + self._proof)
            self._stream.write(_request([self._greeting]))
            self._selector.register(connection, selectors.EVENT_READ, self._read)

    def _read(self) -> None:
        assert self._stream is not None
        for message in self._stream.read():
            response = pb.SessionResponse.FromString(message)
            if self.session.welcome is None and any(e.HasField("failed") for e in response.events):
                self._break(_TOO_OLD)
                return
            self.session.receive(now(), response)
        if self._stream.ended:
            self._break(self._stream.ended)

    def _write(self, stream: Stream) -> None:
        """All that was asked since the last write shares a request."""
        session = self.session
        stream.flush()
        while (limits := session.welcome) and not stream.is_backed_up:
            if session.heartbeat_due:
                session.heartbeat_due = False
                stream.write(_request([]))
            elif session.outbox:
                count = min(len(session.outbox), limits.max_commands)
                request = _request(session.outbox[:count])
                while count > 1 and request.ByteSize() > limits.max_request_bytes:
                    count //= 2
                    request = _request(session.outbox[:count])
                del session.outbox[:count]
                stream.write(request)
            else:
                if session.closed and not session.commands:
                    stream.finish()
                break
        self._selector.modify(stream.socket, stream.interest, self._read)

    def _break(self, failure: Failure) -> None:
        if self._stream is not None:
            if not self.is_inherited:  # the selector may share its state with the parent's
                self._selector.unregister(self._stream.socket)
            self._stream.socket.close()
            self._stream = None
        welcomed, first = self.session.welcome is not None, not self._pause
        self.session.broken(now(), failure)
        self._pause = 0 if welcomed else min(self._pause * 2 or _FIRST_PAUSE, _LONGEST_PAUSE)
        self._dial_at = now() + self._pause
        if first and not welcomed and self.session.commands:
            log.warning("no stream to the broker, trying again: %s", failure.message)


def _request(commands: list[pb.SessionCommand]) -> pb.SessionRequest:
    return pb.SessionRequest(
        commands=commands, client_time_ms=int(now() * 1000), takes_repeats=True
    )
