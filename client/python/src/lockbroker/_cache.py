"""The cache's commands, and all that becomes of a loader's outcome. Nothing here waits."""

from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass
from math import inf
from traceback import format_exception_only
from typing import Final, Self, TypeVar

from grpc import StatusCode

from lockbroker._arguments import SURELY_FITS, check_size, millis, wire_text
from lockbroker._errors import LockbrokerError
from lockbroker._link import Link
from lockbroker._session import Command, log
from lockbroker.v1 import broker_pb2 as pb

T = TypeVar("T")

_LONGEST_MS: Final = 2**53
_LONGEST_FAILURE: Final = 256


@dataclass
class _Loader:
    link: Link
    key: str
    is_running: bool = True


# The loaders that this code was called from. A task inherits them, and may outlive them.
_loaders: ContextVar[tuple[_Loader, ...]] = ContextVar("lockbroker.loaders", default=())


def ttl_millis(ttl: float | None) -> int:
    if ttl is None:
        return 0
    if ttl == inf:
        return -1
    if not ttl >= 0.001:
        raise ValueError(f"ttl must be at least 0.001 seconds, or math.inf for ever, not {ttl}")
    return millis("ttl", ttl, _LONGEST_MS)


def load_command(link: Link, key: str, wait: float | None, stale: float) -> Command:
    for loader in _loaders.get():
        if loader.is_running and loader.key == key and loader.link.shares_broker_with(link):
            cause = f"the loader of {key!r} asked for its own key, and would wait for itself"
            raise LockbrokerError(cause, StatusCode.FAILED_PRECONDITION)
    message = pb.SessionCommand(get_or_load={"key": key})
    if len(key) > SURELY_FITS:
        check_size(message, "the key")
    if wait is not None:
        message.get_or_load.wait_ms = -1 if wait == inf else millis("wait", wait)
    if stale:
        message.get_or_load.stale_ms = millis("stale", stale, _LONGEST_MS)
    return Command(key, message, wait or 0)


def get_command(key: str) -> Command:
    return Command(key, check_size(pb.SessionCommand(get={"key": key}), "the key"), 0)


def put_command(
    key: str, value: bytes, ttl: float | None, stale: float, if_absent: bool
) -> Command:
    if not isinstance(value, bytes):
        raise TypeError(f"a value must be bytes, not {type(value).__name__}")
    request = pb.PutRequest(
        key=key,
        value=value,
        ttl_ms=ttl_millis(ttl),
        stale_ms=millis("stale", stale, _LONGEST_MS),
        if_absent=if_absent,
    )
    return Command(key, check_size(pb.SessionCommand(put=request), "the value"), 0)


def invalidate_command(key: str) -> Command:
    return Command(key, check_size(pb.SessionCommand(invalidate={"key": key}), "the key"), 0)


def clear_command(prefix: str) -> Command:
    return Command(prefix, check_size(pb.SessionCommand(clear={"prefix": prefix}), "the prefix"), 0)


def value_or(default: T, got: pb.Got) -> bytes | T | None:
    return _value_of(got.cached) if got.HasField("cached") else default


def _value_of(cached: pb.Cached) -> bytes | None:
    return None if cached.absent else cached.value


class Turn:
    """A caller's turn to load.

    Call `take(loader())` in its block, end the command with `message`, and return `outcome()`.
    The block keeps a failure of the loader for `outcome`, and lets a cancellation through.
    """

    message: pb.SessionCommand
    _value: bytes | None = None
    _error: Exception | None = None

    def __init__(self, link: Link, command: Command, ttl_ms: int) -> None:
        self._loader = _Loader(link, command.name)
        self._command = command
        self._ttl_ms = ttl_ms

    def __enter__(self) -> Self:
        _loaders.set((*(each for each in _loaders.get() if each.is_running), self._loader))
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> bool:
        self._loader.is_running = False
        if not isinstance(error, Exception) or isinstance(error, CancelledError):
            return False
        self._error = error
        failure = wire_text("".join(format_exception_only(error)).strip(), _LONGEST_FAILURE)
        # A broker that knows no `failure` refuses this TTL, where it would store an empty value.
        self.message = pb.SessionCommand(fill={"failure": failure, "ttl_ms": -1})
        return True

    def take(self, value: bytes | None) -> None:
        if not (value is None or isinstance(value, bytes)):
            raise TypeError(f"a loader must return bytes or None, not {type(value).__name__}")
        self._value = value
        request = pb.FillRequest(value=value or b"", absent=value is None, ttl_ms=self._ttl_ms)
        try:
            self.message = check_size(pb.SessionCommand(fill=request), "it")
        except LockbrokerError as refusal:
            self._warn_unstored(str(refusal))
            self.message = pb.SessionCommand(release={})  # no failure: the waiters can load it too

    def outcome(self) -> bytes | None:
        command = self._command
        if self._error is None:
            if command.failure:
                self._warn_unstored(command.failure.message)
            return self._value
        if not command.answer.filled.HasField("stale"):
            raise self._error
        log.warning("serving %r stale, as its loader failed", command.name, exc_info=self._error)
        return _value_of(command.answer.filled.stale)

    def _warn_unstored(self, cause: str) -> None:
        log.warning("the value of %r was not stored: %s", self._command.name, cause)
