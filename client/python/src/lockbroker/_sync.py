"""The client for threads. Its own threads read the stream and keep time."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from math import inf
from typing import Self

import grpc

from lockbroker import _api
from lockbroker._endpoint import CHANNEL_OPTIONS, Endpoint
from lockbroker._errors import ENDED, Failure
from lockbroker._relay import Gate, Relay
from lockbroker._session import NEW, Call, Session
from lockbroker.v1 import broker_pb2 as pb
from lockbroker.v1.broker_pb2_grpc import BrokerStub

_CONNECTION_ERRORS = (grpc.RpcError, OSError)


def _open_channel(endpoint: Endpoint) -> grpc.Channel:
    if credentials := endpoint.credentials():
        return grpc.secure_channel(endpoint.address, credentials, CHANNEL_OPTIONS)
    return grpc.insecure_channel(endpoint.address, CHANNEL_OPTIONS)


def _failure(error: grpc.RpcError | OSError) -> Failure:
    if isinstance(error, OSError):
        return Failure(grpc.StatusCode.UNAVAILABLE, str(error))
    return Failure.of_stream(error.code(), error.details())


class Cancellation:
    """Cancels waits from another thread or a signal handler. They raise CancelledError."""

    def __init__(self) -> None:
        self.cancelled = False
        self._gates: set[Gate] = set()

    def cancel(self) -> None:
        self.cancelled = True
        for gate in self._gates.copy():
            gate.put(None)

    def _wait(self, gate: Gate) -> None:
        self._gates.add(gate)
        try:
            if not self.cancelled:
                gate.get()
        finally:
            self._gates.discard(gate)
        if self.cancelled:
            raise CancelledError


class _Connection:
    """Carries a Session over one stream after another. `mutex` guards both."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.session = Session(self)
        self.mutex = threading.Lock()
        self._endpoint = endpoint
        self._reader: threading.Thread | None = None
        self._channel: grpc.Channel | None = None
        self._unsent = threading.Condition(self.mutex)
        self.relay = Relay(self._unsent.notify_all)
        self._alarm = inf
        self._alarm_changed = threading.Condition(self.mutex)

    def flush(self) -> None:
        if self._reader is None:
            self._reader = threading.Thread(target=self._run, name="lockbroker", daemon=True)
            self._reader.start()
        self._unsent.notify_all()

    def set_alarm(self, when: float) -> None:
        self._alarm = when
        self._alarm_changed.notify_all()

    def start(self, call: Call, cancel: Cancellation | None) -> None:
        """Waits for the answer. Any exception, KeyboardInterrupt too, leaves nothing held."""
        answered = self.relay.gate()
        reused = call.state != NEW
        try:
            with self.mutex:
                self.session.start(call, answered)
            self.wait(answered, cancel)
        except BaseException:
            if not reused:
                self.abandon(call)
            raise
        if call.failure is not None:
            raise call.failure.error()

    def release(self, call: Call, keep_ms: int) -> None:
        released = self.relay.gate()
        with self.mutex:
            self.session.release(call, released, keep_ms)
        self.wait(released)

    def wait(self, gate: Gate, cancel: Cancellation | None = None) -> None:
        try:
            if cancel is None:
                gate.get()
            else:
                cancel._wait(gate)
            if self.relay.asleep:
                with self.mutex:
                    self.relay.pass_on()
        except BaseException:
            with self.mutex:
                self.relay.leave(gate)
            raise

    def abandon(self, call: Call) -> None:
        with self.mutex:
            self.session.release(call, None)

    def close(self) -> None:
        with self.mutex:
            self.session.close()
            self._unsent.notify_all()
            reader = self._reader
        if reader is not None:
            reader.join(_api.CLOSE_TIMEOUT)
            if channel := self._channel:
                channel.close()

    def _run(self) -> None:
        threading.Thread(
            target=self._keep_time, args=[self._reader], name="lockbroker-timer", daemon=True
        ).start()
        while True:
            failure = self._stream()
            with self.mutex:
                self._channel = None
                self._unsent.notify_all()
                delay = self.session.broken(failure)
                if delay is None:
                    self._reader = None
                    self.set_alarm(inf)
                    return
            time.sleep(delay)

    def _stream(self) -> Failure:
        try:
            with _open_channel(self._endpoint) as channel:
                with self.mutex:
                    self._channel = channel
                    self.session.opened()
                requests = self._requests(channel)
                for response in BrokerStub(channel).Session(
                    requests, metadata=self._endpoint.metadata
                ):
                    with self.mutex, self.relay:
                        self.session.receive(response)
        except _CONNECTION_ERRORS as error:
            return _failure(error)
        return ENDED

    def _requests(self, channel: grpc.Channel) -> Iterator[pb.SessionRequest]:
        """Runs in gRPC's writing thread. All that arrives during one write shares the next."""
        while True:
            with self.mutex:
                while self._channel is channel:
                    if not self.relay.holds_writes:
                        if (request := self.session.next_request()) is not None:
                            self.relay.note_write()
                            break
                        if self.session.finishing:
                            return
                    self._unsent.wait()
                else:
                    return
            yield request

    def _keep_time(self, reader: threading.Thread) -> None:
        """Has a thread of its own, since reads and writes both block on a frozen broker."""
        with self.mutex:
            while self._reader is reader:
                delay = self._alarm - time.monotonic()
                if delay > 0:
                    self._alarm_changed.wait(None if delay == inf else delay)
                else:
                    self._alarm = inf
                    self.session.tick()
                    self.relay.wake_all()  # in case a thread was killed just as its turn came


class Hold(_api.BaseHold):
    """A held lock. The broker renews it until it is released or lost. Thread-safe."""

    __slots__ = ("_connection",)

    def __init__(self, connection: _Connection, call: Call, keep_ms: int) -> None:
        self._connection = connection
        self._call = call
        self._keep_ms = keep_ms

    @property
    def valid(self) -> bool:
        """Whether the lock is still held, by the clock at this moment."""
        with self._connection.mutex:
            return self._connection.session.is_valid(self._call)

    @property
    def lost(self) -> threading.Event:
        """Set when the hold is lost: stop the work that it protects."""
        call = self._call
        with self._connection.mutex:
            if not isinstance(call.loss_flag, threading.Event):
                call.loss_flag = threading.Event()
            if not self._connection.session.is_valid(call) and call.loss is not None:
                call.loss_flag.set()
            return call.loss_flag

    def release(self, *, keep: float | None = None) -> None:
        """Lets go. Raises LostError if the hold had been lost."""
        keep_ms = self._keep_ms if keep is None else _api.millis("keep", keep)
        self._connection.release(self._call, keep_ms)
        self._raise_if_lost()


class Lock:
    """A lock not yet taken. Enter it once, or call `acquire` once."""

    __slots__ = ("_hold",)

    def __init__(self, hold: Hold) -> None:
        self._hold = hold

    def acquire(self, *, cancel: Cancellation | None = None) -> Hold:
        """Waits for the grant. Cancelling or interrupting the wait leaves nothing held."""
        self._hold._connection.start(self._hold._call, cancel)
        return self._hold

    def __enter__(self) -> Hold:
        return self.acquire()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self._hold.release()
        else:
            self._hold._connection.release(self._hold._call, 0)


class Client(_api.BaseClient[Lock]):
    """Any number of holds on one stream. Share one among threads, but not across a fork."""

    def _set_up(self) -> None:
        self._connection = _Connection(self._endpoint)

    def _lock(self, call: Call, keep_ms: int) -> Lock:
        return Lock(Hold(self._connection, call, keep_ms))

    def get_or_load(
        self,
        key: str,
        loader: Callable[[], bytes | None],
        *,
        ttl: float | None = None,
        wait: float | None = None,
        cancel: Cancellation | None = None,
    ) -> bytes | None:
        """The cached value, or else what one caller in the fleet loads. None means absent.

        If `loader` raises, so does this call, and the turn passes to a waiter.
        """
        connection = self._connection
        ttl_ms = _api.ttl_millis(ttl)
        call = _api.load_call(key, wait)
        connection.start(call, cancel)
        if not call.token:
            return call.value
        try:
            value = loader()
            request = _api.fill_request(value, ttl_ms)
        except BaseException:
            connection.abandon(call)
            raise
        filled = connection.relay.gate()
        with connection.mutex:
            connection.session.fill(call, filled, request)
        connection.wait(filled)
        if call.failure is not None:
            raise call.failure.error()
        return value

    def invalidate(self, key: str) -> None:
        """Drops a cached value, and keeps a load that is under way from storing its own."""
        self._connection.start(_api.invalidate_call(key), None)

    def leader(self, name: str) -> _api.Leader | None:
        """Who leads now."""
        try:
            with _open_channel(self._endpoint) as channel:
                state = BrokerStub(channel).Inspect(
                    pb.InspectRequest(name=name),
                    metadata=self._endpoint.metadata,
                    timeout=_api.INSPECT_TIMEOUT,
                )
        except _CONNECTION_ERRORS as error:
            raise _failure(error).error() from None
        return _api.leader_of(state)

    def observe(self, name: str) -> Generator[_api.Leader | None, None, None]:
        """Who leads now, then each change, through reconnects, until the client is closed."""
        session = self._connection.session
        last: object = ...
        while not session.closed:
            try:
                with _open_channel(self._endpoint) as channel:
                    states = BrokerStub(channel).Watch(
                        pb.InspectRequest(name=name), metadata=self._endpoint.metadata
                    )
                    for state in states:
                        if session.closed:
                            return
                        if (leader := _api.leader_of(state)) != last:
                            last = leader
                            yield leader
            except _CONNECTION_ERRORS as error:
                if not (failure := _failure(error)).is_transient:
                    raise failure.error() from None
            time.sleep(_api.OBSERVE_RETRY)

    def close(self) -> None:
        """Frees what is still held, and fails what is still waiting."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
