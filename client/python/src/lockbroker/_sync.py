"""The client for threads, and for gevent's greenlets."""

import threading
import weakref
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial, wraps
from inspect import iscoroutinefunction
from typing import Any, Final, ParamSpec, Self, TypeVar, overload

from lockbroker import _api, _cache, _watching
from lockbroker._decorator import Name, namer
from lockbroker._owner import this_thread
from lockbroker._relay import RelayLink
from lockbroker._session import RELEASE_WAIT, Command
from lockbroker._state import LockState
from lockbroker.v1 import broker_pb2 as pb

P = ParamSpec("P")
T = TypeVar("T")

# Only for a signal handler that has interrupted something, such as logging, that the link needs.
_LONGEST_END: Final = 2 * RELEASE_WAIT


def _gate() -> "threading.Lock":
    """The cheapest thing to wait on. The link opens it."""
    gate = threading.Lock()
    gate.acquire()
    return gate


class Cancellation:
    """Cancels waits from another thread or a signal handler. They raise CancelledError."""

    def __init__(self) -> None:
        self.cancelled = False
        self._waits: set[Callable[[], None]] = set()

    def cancel(self) -> None:
        self.cancelled = True
        for end_wait in self._waits.copy():
            end_wait()

    def _wait(self, gate: "threading.Lock", end_wait: Callable[[], None]) -> None:
        self._waits.add(end_wait)
        try:
            if not self.cancelled:
                gate.acquire()
        finally:
            self._waits.discard(end_wait)
        if self.cancelled:
            raise CancelledError


def _ask(link: RelayLink, command: Command, cancel: Cancellation | None) -> None:
    """Waits for the answer. Any exception, KeyboardInterrupt too, leaves nothing held."""
    if not link.can_be_awaited:
        raise RuntimeError("cannot wait in the client's own thread, in gevent's hub, or at exit")
    answered = _gate()
    try:
        link.post(link.session.start, command, answered)
        if cancel is None:
            answered.acquire()
        else:
            cancel._wait(answered, partial(_api.let_go, link, command))
    except BaseException:
        _api.let_go(link, command)
        raise
    link.pass_on()
    _api.raise_failure(command)


def _end(link: RelayLink, command: Command, message: pb.SessionCommand) -> None:
    if not link.is_inherited:
        ended = _gate()
        link.post(link.session.end, command, ended, message)
        if link.can_be_awaited:
            ended.acquire(timeout=_LONGEST_END)
            link.pass_on()


class Hold(_api.BaseHold[RelayLink]):
    """A held lock. The broker renews it until it is released or lost. Thread-safe."""

    @property
    def lost(self) -> threading.Event:
        """Set when the hold is lost: stop the work that it protects."""
        if (event := vars(self).get("_lost")) is None:
            event = vars(self).setdefault("_lost", threading.Event())  # one for all who race here
        assert isinstance(event, threading.Event)
        self._command.on_loss = event.set
        if self.loss is not None and not event.is_set():
            event.set()
        return event

    def release(self, *, keep: float | None = None) -> None:
        """Lets go. Raises LostError if the hold had been lost."""
        self._release(self._keep_millis(keep))
        self._raise_if_lost()

    def _release(self, keep_ms: int) -> None:
        self._released = True
        _end(self._link, self._command, _api.release_message(keep_ms))


class Lock(_api.BaseLock[RelayLink]):
    """A lock not yet taken. Enter it once, or call `acquire` once."""

    def acquire(self, *, cancel: Cancellation | None = None) -> Hold:
        """Waits for the grant. Cancelling or interrupting the wait leaves nothing held."""
        hold = self._take(cancel)
        self._command.is_orphaned = None  # unlike a block's, this hold need not be kept
        return hold

    def __enter__(self) -> Hold:
        return self._take(None)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self._hold.release()
        else:
            self._hold._release(0)

    def _take(self, cancel: Cancellation | None) -> Hold:
        """A signal handler can raise where no `try` reaches, such as on the way into `__exit__`.

        So the command also ends once nothing refers to its Hold.
        """
        link = self._enter_once(this_thread())
        self._hold = Hold(link, self._command, self._keep_ms)
        hold = weakref.ref(self._hold)
        self._command.is_orphaned = lambda: hold() is None
        _ask(link, self._command, cancel)
        return self._hold


class Client(_api.BaseClient[RelayLink, Lock]):
    """Any number of holds on one stream. Share one among threads and forked processes."""

    _lock_type = Lock

    def _new_link(self) -> RelayLink:
        return RelayLink(self._endpoint)

    def locked(self, name: Name, **options: Any) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Decorates a function, so that each call holds a lock. `options` are those of `lock`.

        `name` is a template of the parameters, such as "lock:order:{order.id}", or a function that
        is given the call's arguments.
        """
        self.lock("", **options)  # refuses a wrong option now, and not at the first call

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            if iscoroutinefunction(function):
                raise TypeError("an async function needs AsyncClient.locked")
            name_for = namer(name, function)

            @wraps(function)
            def run_locked(*args: P.args, **kwargs: P.kwargs) -> T:
                with self.lock(name_for(*args, **kwargs), **options):
                    return function(*args, **kwargs)

            return run_locked

        return decorate

    def get_or_load(
        self,
        key: str,
        loader: Callable[[], bytes | None],
        *,
        ttl: float | None = None,
        stale: float = 0,
        wait: float | None = None,
        cancel: Cancellation | None = None,
    ) -> bytes | None:
        """The cached value, or else what one caller in the fleet loads. None means absent.

        A loaded value is returned even if it cannot be stored. For `stale` seconds after its `ttl`,
        a value is still served while one caller reloads it. If `loader` raises and there is no such
        value, so does this call.
        """
        link, ttl_ms = self._link(), _cache.ttl_millis(ttl)
        command = _cache.load_command(link, key, wait, stale)
        try:
            _ask(link, command, cancel)
            if not command.token:
                return command.value
            with _cache.Turn(link, command, ttl_ms) as turn:
                turn.take(loader())
            _end(link, command, turn.message)
        except BaseException:
            _api.let_go(link, command)
            raise
        return turn.outcome()

    @overload
    def get(self, key: str) -> bytes | None: ...
    @overload
    def get(self, key: str, default: T) -> bytes | T | None: ...
    def get(self, key: str, default: object = None) -> object:
        """The fresh value, None if its absence is cached, or else `default`. It loads nothing."""
        return _cache.value_or(default, (self._call(_cache.get_command(key))).got)

    def put(
        self,
        key: str,
        value: bytes,
        *,
        ttl: float | None = None,
        stale: float = 0,
        if_absent: bool = False,
    ) -> bool:
        """Returns whether it stored the value. A load that is under way will not replace it."""
        return (self._call(_cache.put_command(key, value, ttl, stale, if_absent))).filled.stored

    def invalidate(self, key: str) -> None:
        """Drops a cached value, and keeps a load that is under way from storing its own."""
        self._call(_cache.invalidate_command(key))

    def clear(self, prefix: str) -> int:
        """Invalidates every Redis string whose key starts with `prefix`, and returns how many."""
        return (self._call(_cache.clear_command(prefix))).cleared.count

    def _call(self, command: Command) -> pb.SessionEvent:
        _ask(self._link(), command, None)
        return command.answer

    def inspect(self, name: str) -> LockState:
        """Who holds the lock now, and who waits for it."""
        return _watching.inspect(self._endpoint, name)

    def leader(self, name: str) -> _watching.Leader | None:
        """Who leads now."""
        return _watching.leader(self._endpoint, name)

    def observe(self, name: str) -> Generator[_watching.Leader | None, None, None]:
        """Who leads now, then each change, through reconnects, until the client is closed."""
        with closing(_watching.watch(self._endpoint, name, lambda: self._closed)) as watch:
            yield from (news for news in watch if news is not ...)

    def close(self) -> None:
        """Frees what is still held, and fails what is still waiting."""
        closed = _gate()
        if (link := self._begin_closing(closed)) and link.can_be_awaited:
            closed.acquire(timeout=_LONGEST_END)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
