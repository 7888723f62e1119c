"""The client for asyncio. It runs on the caller's event loop."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Self, TypeAlias

import grpc

from lockbroker import _api
from lockbroker._endpoint import CHANNEL_OPTIONS, Endpoint
from lockbroker._errors import ENDED, UNEXPLAINED, Failure
from lockbroker._session import Call, Session
from lockbroker.v1 import broker_pb2 as pb
from lockbroker.v1.broker_pb2_grpc import BrokerStub

_Stream: TypeAlias = "grpc.aio.StreamStreamCall[pb.SessionRequest, pb.SessionResponse]"
_CONNECTION_ERRORS = (grpc.aio.AioRpcError, OSError)


def _open_channel(endpoint: Endpoint) -> grpc.aio.Channel:
    if credentials := endpoint.credentials():
        return grpc.aio.secure_channel(endpoint.address, credentials, CHANNEL_OPTIONS)
    return grpc.aio.insecure_channel(endpoint.address, CHANNEL_OPTIONS)


def _failure(error: grpc.aio.AioRpcError | OSError) -> Failure:
    if isinstance(error, OSError):
        return Failure(grpc.StatusCode.UNAVAILABLE, str(error))
    if error.code() is grpc.StatusCode.INTERNAL:  # grpc.aio lets a failed write hide the status
        return UNEXPLAINED
    return Failure.of_stream(error.code(), error.details())


class _Connection:
    """Carries a Session over one stream after another."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.session = Session(self)
        self._endpoint = endpoint
        self._runner: asyncio.Task[None] | None = None
        self._idle_writer: asyncio.Future[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None

    def flush(self) -> None:
        if self._runner is None:
            self._runner = asyncio.create_task(self._run(), name="lockbroker")
        self._wake_writer()

    def set_alarm(self, when: float) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm = asyncio.get_running_loop().call_later(when - monotonic(), self.session.tick)

    async def close(self) -> None:
        self.session.close()
        self._wake_writer()
        if runner := self._runner:
            await asyncio.wait([runner], timeout=_api.CLOSE_TIMEOUT)
            runner.cancel()
            await asyncio.wait([runner])

    async def _run(self) -> None:
        try:
            while (delay := self.session.broken(await self._stream())) is not None:
                await asyncio.sleep(delay)
        except BaseException:
            self.session.abandon()
            raise
        finally:
            self._runner = None
            if self._alarm is not None:
                self._alarm.cancel()

    async def _stream(self) -> Failure:
        self.session.opened()
        try:
            async with _open_channel(self._endpoint) as channel:
                stream = BrokerStub(channel).Session(metadata=self._endpoint.metadata)
                writer = asyncio.create_task(self._write(stream), name="lockbroker-writer")
                try:
                    async for response in stream:
                        self.session.receive(response)
                finally:
                    writer.cancel()
        except _CONNECTION_ERRORS as error:
            return _failure(error)
        return ENDED

    async def _write(self, stream: _Stream) -> None:
        """Resumes after the tasks that are ready now, so all their commands share a request."""
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):  # the reader reports it
            while True:
                if (request := self.session.next_request()) is not None:
                    await stream.write(request)
                elif self.session.finishing:
                    await stream.done_writing()
                    return
                else:
                    self._idle_writer = asyncio.Future()
                    await self._idle_writer

    def _wake_writer(self) -> None:
        if self._idle_writer is not None and not self._idle_writer.done():
            self._idle_writer.set_result(None)


class AsyncHold(_api.BaseHold):
    """A held lock. The broker renews it until it is released or lost."""

    __slots__ = ("_session",)

    def __init__(self, session: Session, call: Call, keep_ms: int) -> None:
        self._session = session
        self._call = call
        self._keep_ms = keep_ms

    @property
    def valid(self) -> bool:
        """Whether the lock is still held, by the clock at this moment."""
        return self._session.is_valid(self._call)

    @property
    def lost(self) -> asyncio.Event:
        """Set when the hold is lost: stop the work that it protects."""
        call = self._call
        if not isinstance(call.loss_flag, asyncio.Event):
            call.loss_flag = asyncio.Event()
        if not self.valid and call.loss is not None:
            call.loss_flag.set()
        return call.loss_flag

    async def release(self, *, keep: float | None = None) -> None:
        """Lets go, even if cancelled meanwhile. Raises LostError if the hold had been lost."""
        await self._release(self._keep_ms if keep is None else _api.millis("keep", keep))
        self._raise_if_lost()

    def _release(self, keep_ms: int) -> asyncio.Future[None]:
        released: asyncio.Future[None] = asyncio.Future()
        self._session.release(self._call, released, keep_ms)
        return released


class AsyncLock:
    """A lock not yet taken. Enter it once, or call `acquire` once."""

    __slots__ = ("_hold",)

    def __init__(self, hold: AsyncHold) -> None:
        self._hold = hold

    async def acquire(self) -> AsyncHold:
        """Waits for the grant. Cancelling the task leaves nothing held."""
        hold = self._hold
        await _start(hold._session, hold._call)
        return hold

    __aenter__ = acquire

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        hold = self._hold
        await hold._release(0 if error_type else hold._keep_ms)
        if error_type is None:
            hold._raise_if_lost()


async def _start(session: Session, call: Call) -> None:
    answered: asyncio.Future[None] = asyncio.Future()
    session.start(call, answered)
    try:
        await answered
    except asyncio.CancelledError:
        session.release(call, None)
        raise
    if call.failure is not None:
        raise call.failure.error()


class AsyncClient(_api.BaseClient[AsyncLock]):
    """Any number of holds on one stream. Use it from one event loop at a time."""

    def _set_up(self) -> None:
        self._connection = _Connection(self._endpoint)
        self._session = self._connection.session

    def _lock(self, call: Call, keep_ms: int) -> AsyncLock:
        return AsyncLock(AsyncHold(self._session, call, keep_ms))

    async def get_or_load(
        self,
        key: str,
        loader: Callable[[], Awaitable[bytes | None]],
        *,
        ttl: float | None = None,
        wait: float | None = None,
    ) -> bytes | None:
        """The cached value, or else what one caller in the fleet loads. None means absent.

        If `loader` raises, so does this call, and the turn passes to a waiter.
        """
        ttl_ms = _api.ttl_millis(ttl)
        call = _api.load_call(key, wait)
        await _start(self._session, call)
        if not call.token:
            return call.value
        try:
            value = await loader()
            request = _api.fill_request(value, ttl_ms)
        except BaseException:
            self._session.release(call, None)
            raise
        filled: asyncio.Future[None] = asyncio.Future()
        self._session.fill(call, filled, request)
        await filled
        if call.failure is not None:
            raise call.failure.error()
        return value

    async def invalidate(self, key: str) -> None:
        """Drops a cached value, and keeps a load that is under way from storing its own."""
        await _start(self._session, _api.invalidate_call(key))

    async def leader(self, name: str) -> _api.Leader | None:
        """Who leads now."""
        try:
            async with _open_channel(self._endpoint) as channel:
                state = await BrokerStub(channel).Inspect(
                    pb.InspectRequest(name=name),
                    metadata=self._endpoint.metadata,
                    timeout=_api.INSPECT_TIMEOUT,
                )
        except _CONNECTION_ERRORS as error:
            raise _failure(error).error() from None
        return _api.leader_of(state)

    async def observe(self, name: str) -> AsyncGenerator[_api.Leader | None, None]:
        """Who leads now, then each change, through reconnects, until the client is closed."""
        last: object = ...
        while not self._session.closed:
            try:
                async with _open_channel(self._endpoint) as channel:
                    states = BrokerStub(channel).Watch(
                        pb.InspectRequest(name=name), metadata=self._endpoint.metadata
                    )
                    async for state in states:
                        if self._session.closed:
                            return
                        if (leader := _api.leader_of(state)) != last:
                            last = leader
                            yield leader
            except _CONNECTION_ERRORS as error:
                if not (failure := _failure(error)).is_transient:
                    raise failure.error() from None
            await asyncio.sleep(_api.OBSERVE_RETRY)

    async def close(self) -> None:
        """Frees what is still held, and fails what is still waiting."""
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
