"""The client for asyncio. Its link has a thread, so nothing in it belongs to one event loop."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial, wraps
from inspect import iscoroutinefunction
from itertools import groupby
from typing import Any, ParamSpec, Self, TypeVar, overload

from lockbroker import _api, _cache, _watching
from lockbroker._decorator import Name, namer
from lockbroker._link import Link
from lockbroker._owner import this_task
from lockbroker._session import Command
from lockbroker._state import LockState
from lockbroker.v1 import broker_pb2 as pb

P = ParamSpec("P")
T = TypeVar("T")


def _call_in(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    with suppress(RuntimeError):  # the loop is closed, and nobody is left to tell
        loop.call_soon_threadsafe(callback)


def _resolve(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


class LoopLink(Link):
    _ringer: asyncio.AbstractEventLoop | None = None  # the loop that is about to ring

    def ask(self, command: Command, loop: asyncio.AbstractEventLoop) -> asyncio.Future[None]:
        """Until `is_orphaned` is unset, closing the running loop ends the command."""
        answered = self._future(loop)
        command.is_orphaned = loop.is_closed
        self.inbox.append((self.session.start, (command, answered)))
        return answered

    def end(self, command: Command, message: pb.SessionCommand) -> asyncio.Future[None]:
        ended = self._future(asyncio.get_running_loop())
        if self.is_inherited:
            ended.set_result(None)
        else:
            self.inbox.append((self.session.end, (command, ended, message)))
        return ended

    def _future(self, loop: asyncio.AbstractEventLoop) -> asyncio.Future[None]:
        """Also rings, after the tasks that are ready now, so that their commands go together."""
        if loop is not self._ringer:
            self._ringer = loop
            loop.call_soon(self._ring_from_loop)
        return asyncio.Future(loop=loop)

    def _ring_from_loop(self) -> None:
        self._ringer = None
        self.ring()

    def _wake(self, waiters: list[asyncio.Future[None]]) -> None:
        for loop, futures in groupby(waiters, asyncio.Future.get_loop):
            _call_in(loop, partial(_resolve, list(futures)))


async def _ask(link: LoopLink, command: Command, loop: asyncio.AbstractEventLoop) -> None:
    """Waits for the answer. Cancelling the task leaves nothing held."""
    answered = link.ask(command, loop)
    try:
        await answered
    except BaseException:
        _api.let_go(link, command)
        raise
    _api.raise_failure(command)


class AsyncHold(_api.BaseHold[LoopLink]):
    """A held lock. The broker renews it until it is released or lost."""

    _loop: asyncio.AbstractEventLoop  # the last that took it or asked for `lost`
    _lost: asyncio.Event | None = None

    @property
    def lost(self) -> asyncio.Event:
        """Set when the hold is lost: stop the work that it protects. Each loop gets its own."""
        with suppress(RuntimeError):  # a thread with no loop may still ask `is_set`
            if (loop := asyncio.get_running_loop()) is not self._loop:
                self._loop, self._lost = loop, None
        if self._lost is None:
            self._lost = asyncio.Event()
            self._command.on_loss = partial(_call_in, self._loop, self._lost.set)
        if self.loss is not None:
            self._lost.set()
        return self._lost

    async def release(self, *, keep: float | None = None) -> None:
        """Lets go, even if cancelled meanwhile. Raises LostError if the hold had been lost."""
        await self._release(self._keep_millis(keep))
        self._raise_if_lost()

    def _release(self, keep_ms: int) -> Awaitable[None]:
        self._released = True
        return self._link.end(self._command, _api.release_message(keep_ms))


class AsyncLock(_api.BaseLock[LoopLink]):
    """A lock not yet taken. Enter it once, or call `acquire` once."""

    async def acquire(self) -> AsyncHold:
        """Waits for the grant. Cancelling the task leaves nothing held."""
        hold = await self.__aenter__()
        self._command.is_orphaned = None  # unlike a block, the hold may outlive this loop
        return hold

    async def __aenter__(self) -> AsyncHold:
        loop = asyncio.get_running_loop()  # looked up once, as that costs a system call
        link = self._enter_once(this_task(loop))
        self._hold = AsyncHold(link, self._command, self._keep_ms)
        self._hold._loop = loop
        await _ask(link, self._command, loop)
        return self._hold

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        hold = self._hold
        if error_type is None:
            await hold._release(self._keep_ms)
            hold._raise_if_lost()
        elif error_type is GeneratorExit:  # a task that is being destroyed cannot wait
            hold._let_go()
        else:
            await hold._release(0)


class AsyncClient(_api.BaseClient[LoopLink, AsyncLock]):
    """Any number of holds on one stream. Share one among event loops and forked processes."""

    _lock_type = AsyncLock

    def _new_link(self) -> LoopLink:
        return LoopLink(self._endpoint)

    def locked(
        self, name: Name, **options: Any
    ) -> Callable[[Callable[P, Awaitable[T]]], Callable[P, Coroutine[Any, Any, T]]]:
        """Decorates a coroutine, so that each call holds a lock. `options` are those of `lock`.

        `name` is a template of the parameters, such as "lock:order:{order.id}", or a function that
        is given the call's arguments.
        """
        self.lock("", **options)  # refuses a wrong option now, and not at the first call

        def decorate(function: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
            name_for = namer(name, function)
            if not iscoroutinefunction(function):
                raise TypeError("a function that is not async needs Client.locked")

            @wraps(function)
            async def run_locked(*args: P.args, **kwargs: P.kwargs) -> T:
                async with self.lock(name_for(*args, **kwargs), **options):
                    return await function(*args, **kwargs)

            return run_locked

        return decorate

    async def get_or_load(
        self,
        key: str,
        loader: Callable[[], Awaitable[bytes | None]],
        *,
        ttl: float | None = None,
        stale: float = 0,
        wait: float | None = None,
    ) -> bytes | None:
        """The cached value, or else what one caller in the fleet loads. None means absent.

        A loaded value is returned even if it cannot be stored. For `stale` seconds after its `ttl`,
        a value is still served while one caller reloads it. If `loader` raises and there is no such
        value, so does this call.
        """
        link, ttl_ms = self._link(), _cache.ttl_millis(ttl)
        command = _cache.load_command(link, key, wait, stale)
        await _ask(link, command, asyncio.get_running_loop())
        if not command.token:
            return command.value
        try:
            with _cache.Turn(link, command, ttl_ms) as turn:
                turn.take(await loader())
        except BaseException:
            _api.let_go(link, command)
            raise
        await link.end(command, turn.message)
        return turn.outcome()

    @overload
    async def get(self, key: str) -> bytes | None: ...
    @overload
    async def get(self, key: str, default: T) -> bytes | T | None: ...
    async def get(self, key: str, default: object = None) -> object:
        """The fresh value, None if its absence is cached, or else `default`. It loads nothing."""
        return _cache.value_or(default, (await self._call(_cache.get_command(key))).got)

    async def put(
        self,
        key: str,
        value: bytes,
        *,
        ttl: float | None = None,
        stale: float = 0,
        if_absent: bool = False,
    ) -> bool:
        """Returns whether it stored the value. A load that is under way will not replace it."""
        return (
            await self._call(_cache.put_command(key, value, ttl, stale, if_absent))
        ).filled.stored

    async def invalidate(self, key: str) -> None:
        """Drops a cached value, and keeps a load that is under way from storing its own."""
        await self._call(_cache.invalidate_command(key))

    async def clear(self, prefix: str) -> int:
        """Invalidates every Redis string whose key starts with `prefix`, and returns how many."""
        return (await self._call(_cache.clear_command(prefix))).cleared.count

    async def _call(self, command: Command) -> pb.SessionEvent:
        await _ask(self._link(), command, asyncio.get_running_loop())
        return command.answer

    async def inspect(self, name: str) -> LockState:
        """Who holds the lock now, and who waits for it."""
        return await asyncio.to_thread(_watching.inspect, self._endpoint, name)

    async def leader(self, name: str) -> _watching.Leader | None:
        """Who leads now."""
        return await asyncio.to_thread(_watching.leader, self._endpoint, name)

    async def observe(self, name: str) -> AsyncGenerator[_watching.Leader | None, None]:
        """Who leads now, then each change, through reconnects, until the client is closed."""
        watch = _watching.watch(self._endpoint, name, lambda: self._closed)
        # A thread of its own, since a few observers would fill the loop's executor.
        reader = ThreadPoolExecutor(1, "lockbroker-observer")
        try:
            while not self._closed:
                news = await asyncio.wrap_future(reader.submit(next, watch, ...))
                if news is not ...:
                    yield news
        finally:
            reader.shutdown(wait=False)

    async def close(self) -> None:
        """Frees what is still held, and fails what is still waiting."""
        closed: asyncio.Future[None] = asyncio.Future()
        if self._begin_closing(closed):
            await closed

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
