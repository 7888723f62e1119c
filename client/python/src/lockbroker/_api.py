"""What the threaded client and the asyncio client have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import inf
from time import monotonic
from typing import Any, Generic, TypeVar

from grpc import StatusCode

from lockbroker._arguments import MODES, SURELY_FITS, Mode, check_size, millis
from lockbroker._endpoint import Endpoint, StrPath
from lockbroker._errors import CLOSED, FORKED, LostError
from lockbroker._events import Hook, Reporter
from lockbroker._link import Link
from lockbroker._process import now
from lockbroker._session import DONE, HELD, Command
from lockbroker.v1 import broker_pb2 as pb

LinkT = TypeVar("LinkT", bound=Link)
LockT = TypeVar("LockT", bound="BaseLock[Any]")


def release_message(keep_ms: int = 0) -> pb.SessionCommand:
    message = pb.SessionCommand()
    message.release.keep_ms = keep_ms
    return message


def let_go(link: Link, command: Command) -> None:
    """Ends a command in any state, and does not wait."""
    link.post(link.session.end, command, None, release_message())


def raise_failure(command: Command) -> None:
    if command.failure is not None:
        raise command.failure.error()


class BaseHold(Generic[LinkT]):
    def __init__(self, link: LinkT, command: Command, keep_ms: int) -> None:
        self._link = link
        self._command = command
        self._keep_ms = keep_ms
        self._released = False

    @property
    def name(self) -> str:
        """The lock's name; of several, the first."""
        return self._command.name

    @property
    def fence(self) -> int:
        """Above the fence of every earlier holder of `name`. Send it with each write."""
        return self._command.fence

    @property
    def fences(self) -> dict[str, int]:
        """The fence of each name."""
        return {self.name: self.fence, **(self._command.extra_fences or {})}

    @property
    def valid(self) -> bool:
        """Whether the lock is still held, by the clock at this moment."""
        if self._released or self._link.is_inherited:
            return False
        return self._command.state == HELD and now() < self._command.deadline

    @property
    def valid_until(self) -> float:
        """When, on `time.monotonic()`, the hold runs out unless renewed; or when it was lost."""
        # In this order, a pause between the two clocks makes the answer early rather than late.
        return monotonic() + (-inf if self._link.is_inherited else self._command.deadline - now())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} fence={self.fence}>"

    @property
    def loss(self) -> str | None:
        """Why the hold was lost, if it was."""
        if self._link.is_inherited:
            return FORKED.message
        command = self._command
        return command.why_it_ran_out if command.has_run_out(now()) else command.loss

    def _let_go(self) -> None:
        self._released = True
        let_go(self._link, self._command)

    def _keep_millis(self, keep: float | None) -> int:
        """A `keep` that is refused still ends the hold."""
        try:
            return self._keep_ms if keep is None else millis("keep", keep)
        except (TypeError, ValueError):
            self._let_go()
            raise

    def _raise_if_lost(self) -> None:
        command = self._command
        if loss := (command.loss if command.state == DONE else self.loss):
            raise LostError(f"lost the lock {self.name!r}: {loss}", StatusCode.NOT_FOUND)
        raise_failure(command)


class BaseLock(Generic[LinkT]):
    def __init__(
        self,
        client: "BaseClient[LinkT, Any]",
        command: Command,
        request: pb.AcquireRequest,
        keep_ms: int,
    ) -> None:
        self._client = client
        self._command = command
        self._request = request  # part of the command's message, where it is slow to look up
        self._keep_ms = keep_ms
        self._entered = False

    def _enter_once(self, task: str) -> LinkT:
        if self._entered:
            raise RuntimeError("a lock() is entered once; call lock() again for another hold")
        self._entered = True
        self._request.task = task
        if reporter := self._command.reporter:
            reporter.asked()
        return self._client._link()


class BaseClient(ABC, Generic[LinkT, LockT]):
    _lock_type: type[LockT]

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        ca: StrPath | None = None,
        cert: StrPath | None = None,
        key: StrPath | None = None,
        tls: bool = False,
        sticky: bool = False,
        on_event: Hook | None = None,
    ) -> None:
        """Connects at the first call. What is None is read from LOCKBROKER_ADDRESS, _TOKEN, etc.

        `address` is host:port or unix:/path. `ca`, `cert` and `key` are paths of PEM files and
        turn TLS on; `tls` turns it on with the system's roots. `sticky` is the default of `lock`.
        `on_event` hears of each grant, release and loss. It runs on the client's own thread, so it
        must not block.
        """
        self._endpoint = Endpoint(address, token, ca, cert, key, tls)
        self._links: dict[int, LinkT] = {}  # by process id
        self._closed = False
        self._sticky = sticky
        self._on_event = on_event

    @abstractmethod
    def _new_link(self) -> LinkT: ...

    def _link(self) -> LinkT:
        """This process's own: a forked child shares no stream, session key or hold."""
        if self._closed:
            raise CLOSED.error()
        pid = os.getpid()
        return self._links.get(pid) or self._links.setdefault(pid, self._new_link())

    def _begin_closing(self, waiter: object) -> Link | None:
        """Returns the link that will wake `waiter`, if there is anything to wait for."""
        self._closed = True
        if (link := self._links.get(os.getpid())) and link.is_running:
            link.post(link.close, waiter)
            return link
        return None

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
        sticky: bool | None = None,
    ) -> LockT:
        """One lock, or several taken all or none. Enter the result, or call its `acquire`.

        Times are seconds. Without `wait` it waits until cancelled, and 0 tries once. `keep` keeps
        others out for that long after the release, unless the block ended with an exception.
        `sticky` lets the broker lend the lock to its own callers, which is faster and less fair.
        """
        if wait is None:
            wait = inf
        message = pb.SessionCommand()
        command = Command(name if isinstance(name, str) else "", message, wait)
        request = message.acquire
        request.wait_ms = -1 if wait == inf else millis("wait", wait)
        if isinstance(name, str):
            request.name = name
        elif name:
            request.name = command.name = name[0]
            command.extra_fences = {}
            request.extra_names.extend(name[1:])
        else:
            raise ValueError("a lock needs at least one name")
        # Setting a field costs more than testing for it, and most calls set none of these.
        if mode != "exclusive" or capacity or permits:
            if mode not in MODES:
                raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
            request.mode = MODES[mode]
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
        if self._sticky if sticky is None else sticky:
            request.sticky = True
        if command.name is not name or label or reentry_key or len(name) > SURELY_FITS:
            check_size(message, "the request")
        if self._on_event:
            command.reporter = Reporter(self._on_event, command.name, mode)
        return self._lock_type(self, command, request, millis("keep", keep) if keep else 0)

    def campaign(self, name: str, label: str) -> LockT:
        """Leader election: the holder leads, and `label`, such as its address, says who it is."""
        return self.lock(name, label=label, sticky=False)
