"""What a call can raise."""

from typing import NamedTuple, Self

from grpc import StatusCode

_CODES = {code.value[0]: code for code in StatusCode}

# Statuses of a whole stream that a new stream would get too.
_REFUSALS = {
    StatusCode.UNAUTHENTICATED,
    StatusCode.PERMISSION_DENIED,
    StatusCode.INVALID_ARGUMENT,
    StatusCode.FAILED_PRECONDITION,
    StatusCode.RESOURCE_EXHAUSTED,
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


_TYPES: dict[StatusCode, type[LockbrokerError]] = {
    StatusCode.ABORTED: BusyError,
    StatusCode.NOT_FOUND: LostError,
    StatusCode.UNAVAILABLE: UnavailableError,
}


class Failure(NamedTuple):
    """An error not yet raised. Many calls can share one, which they cannot an exception."""

    code: StatusCode
    message: str

    @classmethod
    def of_command(cls, code: int, message: str) -> Self:
        return cls(_CODES.get(code, StatusCode.UNKNOWN), message)

    @classmethod
    def of_stream(cls, code: StatusCode, message: str | None) -> Self:
        return cls(code if code in _REFUSALS else StatusCode.UNAVAILABLE, message or code.name)

    @property
    def is_transient(self) -> bool:
        return self.code is StatusCode.UNAVAILABLE

    def error(self) -> LockbrokerError:
        return _TYPES.get(self.code, LockbrokerError)(self.message, self.code)


CLOSED = Failure(StatusCode.CANCELLED, "the client is closed")
ENDED = Failure(StatusCode.UNAVAILABLE, "the broker ended the stream")
# A stream whose status is not known. No call fails for it: the next stream shows the cause.
UNEXPLAINED = Failure(StatusCode.UNAVAILABLE, "the stream ended during a write")
SILENT = Failure(StatusCode.UNAVAILABLE, "the broker did not answer in time")
