"""What a call can raise."""

from typing import NamedTuple, Self

from grpc import StatusCode

_CODES = {code.value[0]: code for code in StatusCode}
_LASTING = {
    StatusCode.UNAUTHENTICATED,
    StatusCode.PERMISSION_DENIED,
    StatusCode.INVALID_ARGUMENT,
    StatusCode.FAILED_PRECONDITION,
    StatusCode.UNIMPLEMENTED,
}


class LockbrokerError(Exception):
    """The base of this package's errors. `code` is the gRPC status."""

    def __init__(self, message: str, code: StatusCode = StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code


class BusyError(LockbrokerError):
    """The lock stayed busy for the whole wait."""


class LostError(LockbrokerError):
    """The hold ended before its release, so somebody else may have had the lock."""


class UnavailableError(LockbrokerError):
    """The broker could not be reached, or Redis could not grant safely, within the wait."""


class LoadFailedError(LockbrokerError):
    """The loaders of other callers, whom this one waited for, failed. The message has the cause."""


_TYPES: dict[StatusCode, type[LockbrokerError]] = {
    StatusCode.ABORTED: BusyError,
    StatusCode.NOT_FOUND: LostError,
    StatusCode.UNKNOWN: LoadFailedError,
    StatusCode.UNAVAILABLE: UnavailableError,
}


class Failure(NamedTuple):
    """An error not yet raised. Many calls can share one, which they cannot an exception."""

    code: StatusCode
    message: str

    @classmethod
    def of(cls, code: int, message: str) -> Self:
        status = _CODES.get(code, StatusCode.INTERNAL)
        return cls(status, message or status.name)

    @property
    def is_lasting(self) -> bool:
        """Whether a new stream would end with it too."""
        return self.code in _LASTING

    def error(self) -> LockbrokerError:
        return _TYPES.get(self.code, LockbrokerError)(self.message, self.code)


def unavailable(message: str) -> Failure:
    return Failure(StatusCode.UNAVAILABLE, message)


CLOSED = Failure(StatusCode.CANCELLED, "the client is closed")
FORKED = Failure(StatusCode.CANCELLED, "it belongs to the process from which this one was forked")
SILENT = unavailable("the broker did not answer in time")
