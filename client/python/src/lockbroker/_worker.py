"""A thread that owns some state, and takes orders from any other.

Callers share no mutex with it. They append to a queue and write to a socket, which is safe in a
signal handler or a finalizer. Whatever gevent patches is looked up as it is used, since gunicorn
patches after it has loaded the application.
"""

import os
import selectors
import socket
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from lockbroker._process import now


def _new_selector() -> selectors.BaseSelector:
    try:
        return selectors.DefaultSelector()
    except OSError:  # out of descriptors, and callers are waiting: poll needs none
        return selectors.PollSelector()


class Worker(ABC):
    """Serves only the process that made it. The thread runs only while there is work."""

    def __init__(self) -> None:
        # Steps to take after `ring`. Each is a function of the time, and its other arguments.
        self.inbox: deque[tuple[Callable[..., None], tuple[object, ...]]] = deque()
        self._pid = os.getpid()
        self._running = threading.Lock()
        self._thread_id: int | None = None
        self._asleep = False
        self._bell, self._clapper = socket.socketpair()
        for end in (self._bell, self._clapper):
            end.setblocking(False)
            weakref.finalize(self, end.close).atexit = False

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child's copy."""
        return self._pid != os.getpid()

    @property
    def is_running(self) -> bool:
        return bool(self.inbox) or self._running.locked()

    @property
    def can_be_awaited(self) -> bool:
        """False in a finalizer or signal handler that holds the thread up, and at exit."""
        gevent = sys.modules.get("gevent.hub")
        in_hub = gevent and hasattr(gevent, "Hub") and isinstance(gevent.getcurrent(), gevent.Hub)
        return not (in_hub or sys.is_finalizing() or threading.get_ident() == self._thread_id)

    def post(self, step: Callable[..., None], *arguments: object) -> None:
        self.inbox.append((step, arguments))
        if self._has_steps():
            self.ring()

    def ring(self) -> None:
        if self.is_inherited or self._bell.fileno() < 0:  # collected along with the caller
            return
        if self._asleep:
            self._asleep = False
            self._clapper.send(b"\0")
        elif not (self._running.locked() or sys.is_finalizing()):
            threading.Thread(target=self._run, name="lockbroker", daemon=True).start()

    @abstractmethod
    def _serve(self) -> None:
        """Calls `_take_steps` and `_sleep` in turn, until there is no work."""

    def _has_steps(self) -> bool:
        """Whether there are steps that are not worth putting off."""
        return bool(self.inbox)

    def _take_steps(self) -> None:
        for _ in range(len(self.inbox) if self._has_steps() else 0):
            step, arguments = self.inbox.popleft()
            step(now(), *arguments)

    def _sleep(self, until: float) -> None:
        """Then calls the `data` of each of `_selector`'s sockets that is ready."""
        self._asleep = True
        try:
            ready = self._selector.select(0 if self._has_steps() else max(0, until - now()))
        finally:
            self._asleep = False
        if not self.is_inherited:  # under gevent, a forked child has a copy of the thread too
            for key, _ in ready:
                key.data()

    def _run(self) -> None:
        """Of several threads that start together one serves, and it looks once more as it ends."""
        while self.inbox and not self.is_inherited and self._running.acquire(blocking=False):
            self._thread_id = threading.get_ident()
            try:
                with _new_selector() as self._selector:
                    self._selector.register(
                        self._bell, selectors.EVENT_READ, lambda: self._bell.recv(4096)
                    )
                    self._serve()
            finally:
                self._thread_id = None
                self._running.release()
