"""Turns the application's arguments into what the wire can carry, or refuses them."""

from math import ceil
from typing import Final, Literal

from grpc import StatusCode

from lockbroker._errors import LockbrokerError
from lockbroker.v1 import broker_pb2 as pb

Mode = Literal["exclusive", "shared", "semaphore"]
MODES: Final[dict[Mode, pb.LockMode]] = {
    "exclusive": pb.LOCK_MODE_EXCLUSIVE,
    "shared": pb.LOCK_MODE_SHARED,
    "semaphore": pb.LOCK_MODE_SEMAPHORE,
}
MODE_NAMES: Final[dict[int, Mode]] = {number: mode for mode, number in MODES.items()}
SURELY_FITS: Final = 1 << 16  # characters; a text no longer needs no `check_size`

_MAX_COMMAND_BYTES: Final = (4 << 20) - 4096  # gRPC refuses a message over 4 MiB
_INT32_MAX: Final = 2**31 - 1


def millis(name: str, seconds: float, most: int = _INT32_MAX) -> int:
    if not 0 <= seconds * 1000 <= most:
        raise ValueError(f"{name} must be from 0 to {most // 1000} seconds, not {seconds}")
    return ceil(seconds * 1000)


def check_size(message: pb.SessionCommand, what: str) -> pb.SessionCommand:
    """A message over gRPC's limit would break one stream after another."""
    if message.ByteSize() > _MAX_COMMAND_BYTES:
        raise LockbrokerError(f"{what} is over 4 MiB", StatusCode.INVALID_ARGUMENT)
    return message


def wire_text(text: str, longest: int) -> str:
    """For text that the application did not choose to send. Protobuf refuses lone surrogates."""
    return text[:longest].encode(errors="replace").decode()
