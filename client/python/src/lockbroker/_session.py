"""The client's side of the Session stream, without I/O. Not thread-safe.

Times are seconds on `time.monotonic()`.
"""

import itertools
import logging
from math import ceil, inf
from time import monotonic
from typing import Final, Protocol

from grpc import StatusCode

from lockbroker._errors import CLOSED, SILENT, UNEXPLAINED, Failure
from lockbroker.v1 import broker_pb2 as pb

MAX_COMMAND_BYTES: Final = (4 << 20) - 1024  # gRPC refuses a message over 4 MiB
_BATCH_COMMANDS: Final = 4096
_HEARTBEAT: Final = 0.5
_ANSWER_GRACE: Final = 5.0  # how long after its wait a call still expects the broker's answer
_RELEASE_PATIENCE: Final = 60.0  # how long a release that nobody waits for is still retried
_IDLE_LIMIT: Final = 10.0  # an unused stream ends, and with it the client's threads or tasks
_FIRST_RETRY: Final = 0.05
_LAST_RETRY: Final = 1.0

# The states of a Call.
NEW: Final = 0
PENDING: Final = 1
PARKED: Final = 2  # refused for now, and to be sent again
HELD: Final = 3
LOST: Final = 4  # but not let go by the application yet
ENDING: Final = 5  # its release or fill is not answered yet
ENDED: Final = 6

_LOSS_REASONS: Final[dict[int, str]] = {
    pb.Lost.REASON_UNREACHABLE: "Redis confirmed no renewal in time",
    pb.Lost.REASON_GONE: "Redis no longer has it",
    pb.Lost.REASON_FORCED: "it was released by force",
    pb.Lost.REASON_MAX_HOLD: "it reached max_hold",
    pb.Lost.REASON_SHUTDOWN: "the broker is shutting down",
}
_RAN_OUT: Final = "its validity ran out without a renewal"

_log = logging.getLogger("lockbroker")


class Waiter(Protocol):
    """The part of a future that wakes a caller. The outcome is in the Call."""

    def done(self) -> bool: ...
    def set_result(self, result: None, /) -> None: ...


class Flag(Protocol):
    def set(self) -> None: ...


class Transport(Protocol):
    def flush(self) -> None:
        """Soon writes what `next_request` gives, opening a stream if there is none."""

    def set_alarm(self, when: float) -> None:
        """Calls `tick` at `when`, in place of any earlier alarm."""


class Call:
    """One command, and the hold that it may become."""

    id = 0
    state = NEW
    waiter: Waiter | None = None
    deadline = inf  # of the next answer or renewal
    valid_until = 0.0
    wait_ends = inf
    token = ""
    fence = 0
    extra_fences: dict[str, int] | None = None
    keep_ms = 0
    value: bytes | None = None
    failure: Failure | None = None
    loss: str | None = None
    loss_flag: Flag | None = None

    def __init__(self, command: pb.SessionCommand, wait: float, patience: float = 0) -> None:
        """The command is retried for `wait`. Its answer may take `patience` longer than usual."""
        self.command = command
        self.wait = wait
        self.patience = patience

    def wake(self) -> None:
        waiter, self.waiter = self.waiter, None
        if waiter is not None and not waiter.done():
            waiter.set_result(None)


class Session:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._ids = itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._outbox: list[pb.SessionCommand] = []
        self._heartbeat_due = False
        self._alarm = inf
        self._next_deadline = inf  # no call's deadline is earlier
        self._last_used = 0.0
        self._retry_delay = 0.0
        self._last_value: bytes | None = None  # for Cached.repeat
        self.closed = False
        # The transport is to half-close the stream once `next_request` has no more.
        self.finishing = False

    # What the application does.

    def start(self, call: Call, waiter: Waiter) -> None:
        """Wakes `waiter` once the call is held, answered or failed."""
        if call.state != NEW:
            raise RuntimeError("a lock() is entered once; call lock() again for another hold")
        if self.closed:
            raise CLOSED.error()
        self._last_used = now = monotonic()
        call.waiter = waiter
        call.wait_ends = now + call.wait
        self._submit(call)

    def is_valid(self, call: Call) -> bool:
        if call.state == HELD and monotonic() >= call.deadline:
            self._lose(call, _RAN_OUT)
        return call.state == HELD

    def release(self, call: Call, waiter: Waiter | None, keep_ms: int = 0) -> None:
        """Ends a call in any state. Only a valid hold makes `waiter` wait for the broker."""
        valid = self.is_valid(call)
        call.wake()  # an earlier release, which this one repeats
        call.waiter = waiter
        if valid:
            call.state = ENDING
            call.keep_ms = keep_ms
            self._send(pb.SessionCommand(id=call.id, release={"keep_ms": keep_ms}))
            return
        if call.state == LOST and not self.closed:
            call.state = ENDING
            call.keep_ms = keep_ms
            self._calls[call.id] = call
            self._expect(call, monotonic() + _RELEASE_PATIENCE)
            self._send(_release_by_token(call))
        elif call.state in (PENDING, PARKED):
            self._withdraw(call)
        call.wake()

    def fill(self, call: Call, waiter: Waiter, request: pb.FillRequest) -> None:
        """Ends a loader's turn with its value, or without it if the turn was lost."""
        if not self.is_valid(call):
            self.release(call, waiter)
            return
        call.state = ENDING
        call.waiter = waiter
        self._send(pb.SessionCommand(id=call.id, fill=request))

    def close(self) -> None:
        self.closed = self.finishing = True
        for call in list(self._calls.values()):
            if call.state == HELD:
                self._lose(call, CLOSED.message)
            elif call.state != ENDING:
                self._end(call, CLOSED)

    # What the transport does.

    def opened(self) -> None:
        """A stream begins. It knows nothing of the last, so all is said again."""
        self.finishing = self.closed
        self._outbox = []
        for call in self._calls.values():
            if call.state == ENDING:
                self._outbox.append(_release_by_token(call))
            elif call.state == PENDING:
                _shorten_wait(call)
                self._outbox.append(call.command)

    def next_request(self) -> pb.SessionRequest | None:
        if not (self._outbox or self._heartbeat_due) or (self.finishing and not self.closed):
            return None
        self._heartbeat_due = False
        count = min(len(self._outbox), _BATCH_COMMANDS)
        while True:
            request = pb.SessionRequest(commands=self._outbox[:count])
            if count <= 1 or request.ByteSize() <= MAX_COMMAND_BYTES:
                break
            count //= 2
        del self._outbox[:count]
        request.client_time_ms = int(monotonic() * 1000)
        request.takes_repeats = True
        return request

    def receive(self, response: pb.SessionResponse) -> None:
        self._retry_delay = 0
        now = monotonic()
        sent = response.client_time_ms / 1000
        for event in response.events:
            kind = event.WhichOneof("kind")
            if kind == "cached" and not (cached := event.cached).repeat:
                self._last_value = None if cached.absent else cached.value
            call = self._calls.get(event.id)
            if call is None:
                continue
            match kind:
                case "granted":
                    self._grant(call, event.granted, sent, now)
                case "released":
                    if call.state == HELD:
                        self._lose(call, "it was released by its token")
                        continue
                    if not event.released.was_held and call.waiter is not None:
                        _mark_lost(call, _LOSS_REASONS[pb.Lost.REASON_GONE])
                    self._end(call)
                case "renewed":
                    if self.is_valid(call):
                        renewed_until = sent + event.renewed.valid_ms / 1000
                        call.deadline = call.valid_until = max(call.deadline, renewed_until)
                case "lost":
                    reason = _LOSS_REASONS.get(event.lost.reason, "the broker ended it")
                    if call.state == HELD:
                        self._lose(call, reason)
                    elif call.waiter is not None:
                        _mark_lost(call, reason)
                case "failed":
                    failure = Failure.of_command(event.failed.code, event.failed.message)
                    self._refuse(call, failure, now)
                case "cached":
                    call.value = self._last_value
                    self._end(call)
                case "filled" | "invalidated":
                    self._end(call)

    def broken(self, failure: Failure) -> float | None:
        """The stream has ended. Returns how soon to open another, or None if none is needed."""
        if self.finishing and not self.closed and self._calls:
            return 0  # it was ended for being idle, so none of these calls has been on it
        now = monotonic()
        retry = failure.is_transient and not self.closed
        for call in list(self._calls.values()):
            if call.state == HELD:
                self._lose(call, f"its stream broke: {failure.message}")
            elif call.state == ENDING:
                if not retry:
                    self._end(call)
                call.wake()
            elif not retry or (now >= call.wait_ends and failure is not UNEXPLAINED):
                self._end(call, failure)
        if not self._calls:
            # The transport stops, and drops its alarm, until the next `flush`.
            self._outbox.clear()
            self._alarm = self._next_deadline = inf
            self._retry_delay = 0
            self.finishing = self.closed
            return None
        if not self._retry_delay:
            _log.warning("no stream to the broker, trying again: %s", failure.message)
        self._retry_delay = min(self._retry_delay * 2 or _FIRST_RETRY, _LAST_RETRY)
        return self._retry_delay

    def abandon(self) -> None:
        """The transport was stopped from outside, and its stream with it."""
        self.finishing = self.closed
        self.broken(Failure(StatusCode.CANCELLED, "the client was stopped"))

    def tick(self) -> None:
        now = monotonic()
        self._alarm = now  # keeps `_expect` from setting an alarm for each call
        if now >= self._next_deadline:
            self._next_deadline = inf
            for call in list(self._calls.values()):
                if now >= call.deadline:
                    self._expire(call, now)
                else:
                    self._expect(call, call.deadline)
        if self._calls:
            self._last_used = now
            self._heartbeat_due = True
            self._transport.flush()
        elif now >= self._last_used + _IDLE_LIMIT:
            self._alarm = inf
            self._outbox.clear()
            self.finishing = True
            self._transport.flush()
            return
        self._alarm = min(self._next_deadline, now + _HEARTBEAT)
        self._transport.set_alarm(self._alarm)

    def _send(self, command: pb.SessionCommand) -> None:
        self._outbox.append(command)
        if len(self._outbox) == 1:
            self._transport.flush()

    def _submit(self, call: Call) -> None:
        call.id = call.command.id = next(self._ids)
        call.state = PENDING
        self._calls[call.id] = call
        self._expect(call, call.wait_ends + call.patience + _ANSWER_GRACE)
        self._send(call.command)

    def _expect(self, call: Call, deadline: float) -> None:
        """One alarm serves all calls: the table is walked only when a deadline may have passed."""
        call.deadline = deadline
        if deadline < self._next_deadline:
            self._next_deadline = deadline
        if deadline < self._alarm or self._alarm == inf:
            self._alarm = min(deadline, monotonic() + _HEARTBEAT)
            self._transport.set_alarm(self._alarm)

    def _grant(self, call: Call, grant: pb.Grant, sent: float, now: float) -> None:
        deadline = sent + grant.valid_ms / 1000
        if now >= deadline:  # this process stalled, and the grant is of no use any more
            self._withdraw(call)
            if now < call.wait_ends + call.patience:
                _shorten_wait(call)
                self._submit(call)
            else:
                call.failure = Failure(StatusCode.NOT_FOUND, "the grant ran out before it was read")
                call.wake()
            return
        call.state = HELD
        call.valid_until = deadline
        call.token = grant.token
        call.fence = grant.fence
        if call.extra_fences is not None:
            call.extra_fences.update(grant.extra_fences)
        self._expect(call, deadline)
        call.wake()

    def _refuse(self, call: Call, failure: Failure, now: float) -> None:
        if call.state == HELD:
            self._lose(call, failure.message)
        elif call.state == ENDING:  # the broker keeps trying a release that Redis did not confirm
            self._end(call, None if failure.is_transient else failure)
        elif failure.is_transient and now + _HEARTBEAT < call.wait_ends:
            call.state = PARKED
            self._expect(call, now + _HEARTBEAT)
        else:
            self._end(call, failure)

    def _expire(self, call: Call, now: float) -> None:
        if call.state == HELD:
            self._lose(call, _RAN_OUT)
        elif call.state == PARKED:
            del self._calls[call.id]
            _shorten_wait(call)
            self._submit(call)
        elif call.state == PENDING:
            self._withdraw(call)
            call.failure = SILENT
            call.wake()
        elif call.waiter is not None:
            call.wake()
            self._expect(call, now + _RELEASE_PATIENCE)
        else:
            self._end(call)

    def _withdraw(self, call: Call) -> None:
        """Cancels a wait. The release also ends a grant that is already on its way."""
        del self._calls[call.id]
        call.state = ENDED
        self._send(pb.SessionCommand(id=call.id, release={}))

    def _lose(self, call: Call, reason: str) -> None:
        del self._calls[call.id]
        call.state = LOST
        call.valid_until = min(call.valid_until, monotonic())
        _mark_lost(call, reason)

    def _end(self, call: Call, failure: Failure | None = None) -> None:
        del self._calls[call.id]
        call.state = ENDED
        call.failure = failure
        call.wake()


def _mark_lost(call: Call, reason: str) -> None:
    call.loss = call.loss or reason
    if call.loss_flag is not None:
        call.loss_flag.set()


def _release_by_token(call: Call) -> pb.SessionCommand:
    return pb.SessionCommand(id=call.id, release={"token": call.token, "keep_ms": call.keep_ms})


def _shorten_wait(call: Call) -> None:
    """Before a command is sent again, leaves it only the rest of its wait."""
    if 0 < call.wait < inf:
        command = call.command
        request = command.acquire if command.HasField("acquire") else command.get_or_load
        request.wait_ms = max(0, ceil((call.wait_ends - monotonic()) * 1000))
