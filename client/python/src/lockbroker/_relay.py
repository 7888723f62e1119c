"""Waking threads. Woken all at once, they spend longer fighting for the GIL than working."""

import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from time import monotonic
from typing import Final

EAGER: Final = 128  # so many callers' commands go at once, while the other callers run
_LEEWAY: Final = 0.001
_STEP: Final = 0.0001  # allowed for each caller


class Gate(SimpleQueue[None]):
    """A Waiter for a thread: the cheapest wake-up there is, and safe in a signal handler."""

    __slots__ = ("relay",)

    relay: "Relay | None"  # None if its thread cannot be relied on to pass on

    def done(self) -> bool:
        return False

    def set_result(self, result: None, /) -> None:
        if self.relay is not None and self.relay.collecting:
            self.relay.asleep.append(self)
        else:
            self.put(result)


class Relay:
    """Has each of the callers that a response has answered wake the next. Not thread-safe.

    If it falls behind, because some thread keeps the GIL, it wakes all the rest at once.
    """

    def __init__(self, may_write: Callable[[], None]) -> None:
        """`may_write` is called when `holds_writes` turns false."""
        self.asleep: deque[Gate] = deque()
        self.collecting = False
        self._may_write = may_write
        self._main_thread = threading.main_thread().ident
        self._was_idle = True
        self._due = 0.0
        self._unwritten = 0  # callers woken since the last write

    def gate(self) -> Gate:
        """For the calling thread. The main one may be kept by a signal handler."""
        gate = Gate()
        gate.relay = None if threading.get_ident() == self._main_thread else self
        return gate

    def __enter__(self) -> None:
        """The gates that are set within the block join the relay."""
        self.collecting, self._was_idle = True, not self.asleep

    def __exit__(self, *_: object) -> None:
        self.collecting = False
        if self._was_idle and self.asleep:
            self._due = monotonic() + _LEEWAY
            self.asleep.popleft().put(None)

    def pass_on(self) -> None:
        """Each woken caller calls this, if any are `asleep`."""
        self._due += _STEP
        if len(self.asleep) <= 1 or monotonic() > self._due:
            self.wake_all()
            return
        self.asleep.popleft().put(None)
        self._unwritten += 1
        if self._unwritten == EAGER:
            self._may_write()

    def leave(self, gate: Gate) -> None:
        """For a caller whose wait was cut short, and who may have been due to pass on."""
        gate.relay = None
        self.wake_all()

    def wake_all(self) -> None:
        while self.asleep:
            self.asleep.popleft().put(None)
        self._may_write()

    @property
    def holds_writes(self) -> bool:
        """Whether more commands are about to come, and are worth waiting for."""
        return bool(self.asleep) and self._unwritten < EAGER

    def note_write(self) -> None:
        self._unwritten = 0
