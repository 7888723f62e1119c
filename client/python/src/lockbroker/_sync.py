"""The client for threads, and for gevent's greenlets."""

import threading
import weakref
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial
from typing import Final, Self

from lockbroker import _api, _leaders
from lockbroker._relay import RelayLink
from lockbroker._session import RELEASE_WAIT, Command
from lockbroker.v1 import broker_pb2 as pb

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
        link = self._enter_once()
        self._hold = Hold(link, self._command, self._keep_ms)
        hold = weakref.ref(self._hold)
        self._command.is_orphaned = lambda: hold() is None
        _ask(link, self._command, cancel)
        return self._hold


class Client(_api.BaseClient[RelayLink, Lock]):
    """Any number of holds on one stream. Share one among threads and forked processes."""

    def _new_link(self) -> RelayLink:
        return RelayLink(self._endpoint)

    def _lock(self, command: Command, keep_ms: int) -> Lock:
        return Lock(self, command, keep_ms)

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
        link, ttl_ms, command = self._link(), _api.ttl_millis(ttl), _api.load_command(key, wait)
        try:
            _ask(link, command, cancel)
            if not command.token:
                return command.value
            value = loader()
            _end(link, command, _api.fill_message(value, ttl_ms))
        except BaseException:
            _api.let_go(link, command)
            raise
        _api.raise_failure(command)
        return value

    def invalidate(self, key: str) -> None:
        """Drops a cached value, and keeps a load that is under way from storing its own."""
        _ask(self._link(), _api.invalidate_command(key), None)

    def leader(self, name: str) -> _leaders.Leader | None:
        """Who leads now."""
        return _leaders.leader(self._endpoint, name)

    def observe(self, name: str) -> Generator[_leaders.Leader | None, None, None]:
        """Who leads now, then each change, through reconnects, until the client is closed."""
        with closing(_leaders.watch(self._endpoint, name, lambda: self._closed)) as watch:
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
