"""What the threaded client and the asyncio client have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import ceil, inf
from typing import Final, Generic, Literal, NamedTuple, TypeVar

from grpc import StatusCode

from lockbroker._endpoint import Endpoint, StrPath
from lockbroker._errors import LockbrokerError, LostError
from lockbroker._session import MAX_COMMAND_BYTES, Call
from lockbroker.v1 import broker_pb2 as pb

Mode = Literal["exclusive", "shared", "semaphore"]
LockT = TypeVar("LockT")

CLOSE_TIMEOUT: Final = 3.0
INSPECT_TIMEOUT: Final = 5.0
OBSERVE_RETRY: Final = 0.5
_DEFAULT_LOAD_PATIENCE: Final = 25.0  # the broker's own `cache.wait` is not known here
_INT32_MAX: Final = 2**31 - 1
_MODES: Final = {
    "exclusive": pb.LOCK_MODE_EXCLUSIVE,
    "shared": pb.LOCK_MODE_SHARED,
    "semaphore": pb.LOCK_MODE_SEMAPHORE,
}


class Leader(NamedTuple):
    label: str
    fence: int


def leader_of(state: pb.LockState) -> Leader | None:
    return next((Leader(h.label, h.fence) for h in state.holders if not h.kept), None)


def millis(name: str, seconds: float, most: int = _INT32_MAX) -> int:
    if not 0 <= seconds * 1000 <= most:
        raise ValueError(f"{name} must be from 0 to {most // 1000} seconds, not {seconds}")
    return ceil(seconds * 1000)


def _check_size(message: pb.SessionCommand | pb.FillRequest, what: str) -> None:
    """One message over gRPC's limit would break the stream, and so lose every hold on it."""
    if message.ByteSize() > MAX_COMMAND_BYTES:
        raise LockbrokerError(f"{what} is over 4 MiB", StatusCode.INVALID_ARGUMENT)


def load_call(key: str, wait: float | None) -> Call:
    command = pb.SessionCommand(get_or_load={"key": key})
    _check_size(command, "the key")
    if wait is None:
        return Call(command, 0, _DEFAULT_LOAD_PATIENCE)
    command.get_or_load.wait_ms = -1 if wait == inf else millis("wait", wait)
    return Call(command, wait)


def ttl_millis(ttl: float | None) -> int:
    return millis("ttl", ttl or 0, most=2**53)


def fill_request(value: bytes | None, ttl_ms: int) -> pb.FillRequest:
    if not (value is None or isinstance(value, bytes)):
        raise TypeError(f"a loader must return bytes or None, not {type(value).__name__}")
    request = pb.FillRequest(value=value or b"", absent=value is None, ttl_ms=ttl_ms)
    _check_size(request, "the value")
    return request


def invalidate_call(key: str) -> Call:
    command = pb.SessionCommand(invalidate={"key": key})
    _check_size(command, "the key")
    return Call(command, 0)


class BaseHold:
    __slots__ = ("_call", "_keep_ms")

    _call: Call
    _keep_ms: int

    @property
    def name(self) -> str:
        """The lock's name; of several, the first."""
        return self._call.command.acquire.name

    @property
    def fence(self) -> int:
        """Above the fence of every earlier holder of `name`. Send it with each write."""
        return self._call.fence

    @property
    def fences(self) -> dict[str, int]:
        """The fence of each name."""
        return {self.name: self.fence, **(self._call.extra_fences or {})}

    @property
    def valid_until(self) -> float:
        """When, on `time.monotonic()`, the hold is lost unless renewed; or when it was lost."""
        return self._call.valid_until

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} fence={self.fence}>"

    def _raise_if_lost(self) -> None:
        call = self._call
        if call.loss is not None:
            raise LostError(f"lost the lock {self.name!r}: {call.loss}", StatusCode.NOT_FOUND)
        if call.failure is not None:
            raise call.failure.error()


class BaseClient(ABC, Generic[LockT]):
    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        ca: StrPath | None = None,
        cert: StrPath | None = None,
        key: StrPath | None = None,
        tls: bool = False,
    ) -> None:
        """Connects at the first call. What is None is read from LOCKBROKER_ADDRESS, _TOKEN, etc.

        `address` is host:port or unix:/path. `ca`, `cert` and `key` are paths of PEM files and
        turn TLS on; `tls` turns it on with the default roots.
        """
        self._endpoint = Endpoint(address, token, ca, cert, key, tls)
        self._set_up()

    @abstractmethod
    def _set_up(self) -> None: ...

    @abstractmethod
    def _lock(self, call: Call, keep_ms: int) -> LockT: ...

    def lock(
        self,
        name: str | Sequence[str],
        *,
        wait: float | None = None,
        mode: Mode = "exclusive",
        capacity: int = 0,
        permits: int = 0,
        reentry_key: str = "",
        label: str = "",
        lease: float | None = None,
        max_hold: float | None = None,
        keep: float | None = None,
    ) -> LockT:
        """One lock, or several taken all or none. Enter the result, or call its `acquire`.

        Times are seconds. Without `wait` it waits until cancelled, and 0 tries once. `keep` keeps
        others out for that long after the release, unless the block ended with an exception.
        """
        if wait is None:
            wait = inf
        command = pb.SessionCommand()
        call = Call(command, wait)
        request = command.acquire
        request.wait_ms = -1 if wait == inf else millis("wait", wait)
        if isinstance(name, str):
            request.name = name
        elif name:
            request.name = name[0]
            request.extra_names.extend(name[1:])
            call.extra_fences = {}
        else:
            raise ValueError("a lock needs at least one name")
        # Setting a field costs more than testing for it, and most calls set none of these.
        if mode != "exclusive" or capacity or permits:
            if mode not in _MODES:
                raise ValueError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
            request.mode = _MODES[mode]
            request.capacity = capacity
            request.permits = permits
        if reentry_key:
            request.reentry_key = reentry_key
        if label:
            request.label = label
        if lease:
            request.lease_ms = millis("lease", lease)
        if max_hold:
            request.max_hold_ms = millis("max_hold", max_hold)
        _check_size(command, "the request")
        return self._lock(call, millis("keep", keep) if keep else 0)

    def campaign(self, name: str, label: str) -> LockT:
        """Leader election: the holder leads, and `label`, such as its address, says who it is."""
        return self.lock(name, label=label)
