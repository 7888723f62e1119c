"""Who holds a lock, and who leads. All of it blocks, on a connection of its own."""

import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from types import EllipsisType
from typing import Final, NamedTuple

from lockbroker._endpoint import Endpoint
from lockbroker._errors import SILENT, Failure, UnavailableError
from lockbroker._process import now
from lockbroker._state import LockState, lock_state
from lockbroker._stream import Stream
from lockbroker.v1 import broker_pb2 as pb

_INSPECT_PATIENCE: Final = 5.0
_WATCH_PATIENCE: Final = 30.0  # a broker speaks once a lease, so a connection this quiet is suspect
_STEP: Final = 0.5


class Leader(NamedTuple):
    label: str
    fence: int


News = Leader | None | EllipsisType
"""`...` is no news. It comes twice a second, so that a reader can stop."""


def _ask(
    endpoint: Endpoint, method: str, request: pb.InspectRequest, patience: float
) -> Generator[pb.LockState | EllipsisType]:
    """Ends only by raising."""
    if isinstance(connection := endpoint.dial(), Failure):
        raise connection.error()
    with connection:
        stream = Stream(connection, endpoint.headers(method))
        stream.write(request)
        stream.finish()
        heard = now()
        while not stream.ended and now() < heard + patience:
            for message in stream.read():
                heard = now()
                yield pb.LockState.FromString(message)
            yield ...
            stream.wait(_STEP)
    raise (stream.ended or SILENT).error()


def _ask_once(endpoint: Endpoint, request: pb.InspectRequest) -> pb.LockState:
    with closing(_ask(endpoint, "Inspect", request, _INSPECT_PATIENCE)) as answers:
        return next(state for state in answers if state is not ...)


def _leader_in(state: pb.LockState) -> Leader | None:
    return next((Leader(h.label, h.fence) for h in state.holders if not (h.kept or h.lender)), None)


def inspect(endpoint: Endpoint, name: str) -> LockState:
    return lock_state(_ask_once(endpoint, pb.InspectRequest(name=name)))


def leader(endpoint: Endpoint, name: str) -> Leader | None:
    return _leader_in(_ask_once(endpoint, pb.InspectRequest(name=name, holders_only=True)))


def watch(endpoint: Endpoint, name: str, is_closed: Callable[[], bool]) -> Generator[News]:
    """Who leads now, then each change, through reconnects."""
    request = pb.InspectRequest(name=name, holders_only=True)
    last: News = ...
    while not is_closed():
        with (
            suppress(UnavailableError),
            closing(_ask(endpoint, "Watch", request, _WATCH_PATIENCE)) as answers,
        ):
            for state in answers:
                if is_closed():
                    return
                news = ... if state is ... else _leader_in(state)
                yield ... if news == last else news
                last = last if news is ... else news
        yield ...
        time.sleep(_STEP)
