"""The application's hook for grants, releases and losses."""

import logging
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass
from typing import Literal

from lockbroker._arguments import Mode
from lockbroker._process import now

Kind = Literal["granted", "released", "lost"]


@dataclass(frozen=True, slots=True)
class LockEvent:
    """Each "granted" is followed by one "released" or one "lost". Times are seconds."""

    kind: Kind
    name: str
    """The lock's name; of several, the first."""
    mode: Mode
    fence: int
    waited: float
    held: float
    cause: str | None
    """Why the hold was lost."""


Hook = Callable[[LockEvent], object]


class Reporter:
    """Tells a hook of one hold, in the context of the code that asked for it."""

    _granted_at: float | None = None  # until the hold's end is reported
    _fence = 0

    def __init__(self, hook: Hook, name: str, mode: Mode) -> None:
        self._hook = hook
        self._name = name
        self._mode = mode

    def asked(self) -> None:
        self._context = copy_context()
        self._asked_at = now()

    def granted(self, fence: int) -> None:
        self._granted_at = now()
        self._waited = self._granted_at - self._asked_at
        self._fence = fence
        self._tell("granted", 0.0, None)

    def ended(self, loss: str | None, released_at: float) -> None:
        """`released_at` is 0 if it was not released.

        Does nothing if there was no grant, or if the end has been reported.
        """
        if self._granted_at is not None:
            held, self._granted_at = (released_at or now()) - self._granted_at, None
            self._tell("released" if loss is None else "lost", held, loss)

    def _tell(self, kind: Kind, held: float, cause: str | None) -> None:
        event = LockEvent(kind, self._name, self._mode, self._fence, self._waited, held, cause)
        try:
            self._context.run(self._hook, event)
        except Exception:
            logging.getLogger("lockbroker").exception("on_event failed for %r", self._name)
