"""Waking threads. Woken all at once, they spend longer fighting for the GIL than working."""

import threading
from collections import deque
from typing import Final

from lockbroker._endpoint import Endpoint
from lockbroker._link import Link
from lockbroker._process import now

_BATCH: Final = 128  # so many callers' commands go at once, while the other callers run
_LEEWAY: Final = 0.001
_TURN: Final = 0.0001  # allowed for each caller


class RelayLink(Link):
    """Each caller that a response has answered wakes the next, and their commands go together.

    A caller may fail to, or keep the GIL. So when the relay is overdue, all the rest are woken.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._gates: deque[threading.Lock] = deque()
        self._due = 0.0

    def pass_on(self) -> None:
        """Each caller calls this as it wakes."""
        if self._gates:
            self._open_next()
        elif self.inbox:
            self.ring()

    def _has_steps(self) -> bool:
        return len(self.inbox) >= (_BATCH if self._gates else 1)

    def _wake(self, waiters: "list[threading.Lock]") -> None:
        idle = not self._gates
        self._due = (now() + _LEEWAY if idle else self._due) + _TURN * len(waiters)
        self._gates += waiters
        if idle:
            self._open_next()

    def _sleep(self, until: float) -> None:
        super()._sleep(min(until, self._due) if self._gates else until)
        if now() >= self._due:
            self._open_all()

    def _stop(self) -> None:
        super()._stop()
        self._open_all()

    def _open_next(self) -> None:
        try:
            self._gates.popleft().release()
        except IndexError:  # another thread was quicker
            return

    def _open_all(self) -> None:
        while self._gates:
            self._open_next()
