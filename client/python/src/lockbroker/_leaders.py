"""Who leads. All of it blocks, on a connection of its own."""

import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from types import EllipsisType
from typing import Final, NamedTuple

from lockbroker._endpoint import Endpoint
from lockbroker._errors import SILENT, Failure, UnavailableError
from lockbroker._process import now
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


def _ask(endpoint: Endpoint, method: str, name: str, patience: float) -> Generator[News]:
    """Ends only by raising."""
    if isinstance(connection := endpoint.dial(), Failure):
        raise connection.error()
    with connection:
        stream = Stream(connection, endpoint.headers(method))
        stream.write(pb.InspectRequest(name=name))
        stream.finish()
        heard = now()
        while not stream.ended and now() < heard + patience:
            for message in stream.read():
                heard = now()
                holders = pb.LockState.FromString(message).holders
                yield next((Leader(h.label, h.fence) for h in holders if not h.kept), None)
            yield ...
            stream.wait(_STEP)
    raise (stream.ended or SILENT).error()


def leader(endpoint: Endpoint, name: str) -> Leader | None:
    with closing(_ask(endpoint, "Inspect", name, _INSPECT_PATIENCE)) as answers:
        return next(news for news in answers if news is not ...)


def watch(endpoint: Endpoint, name: str, is_closed: Callable[[], bool]) -> Generator[News]:
    """Who leads now, then each change, through reconnects."""
    last: News = ...
    while not is_closed():
        with (
            suppress(UnavailableError),
            closing(_ask(endpoint, "Watch", name, _WATCH_PATIENCE)) as answers,
        ):
            for news in answers:
                if is_closed():
                    return
                yield ... if news == last else news
                last = last if news is ... else news
        yield ...
        time.sleep(_STEP)
