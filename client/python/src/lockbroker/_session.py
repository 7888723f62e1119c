"""The table of commands and its rules, as docs/sessions.md gives them. No I/O, and no clock.

One thread changes it. Others may read a Command. Times are seconds on the client's clock.
"""

import itertools
import logging
from collections.abc import Callable
from math import inf
from typing import Any, Final

from grpc import StatusCode

from lockbroker._errors import CLOSED, SILENT, Failure
from lockbroker._events import Reporter
from lockbroker.v1 import broker_pb2 as pb

ASKING, HELD, ENDING, LOST, DONE = range(5)

RELEASE_WAIT: Final = 5.0
_RELEASE_PATIENCE: Final = 60.0  # how long a release is still sent again
_EXCUSE: Final = 5.0  # how long the broker has to confirm a hold after a stall
_MISSED_HEARTBEATS: Final = 3

log: Final = logging.getLogger("lockbroker")


class Command:
    """One request, and the hold that it may become."""

    id = generation = fence = 0
    state = ASKING
    waiter: Any = None  # whatever wakes the caller
    is_orphaned: Callable[[], bool] | None = None  # whether its caller is gone for good
    give_up_at = ended_at = deadline = grace = 0.0
    reaches_max_hold = was_sent = False
    token = ""
    extra_fences: dict[str, int] | None = None  # empty beforehand, if any are expected
    value: bytes | None = None
    answer = pb.SessionEvent()  # of a fill, get, put or clear
    failure: Failure | None = None
    loss: str | None = None
    cause = "Redis no longer had it"  # of a loss that only its release finds
    on_loss: Callable[[], object] | None = None
    reporter: Reporter | None = None

    def __init__(self, name: str, message: pb.SessionCommand, wait: float) -> None:
        self.name = name
        self.message = message
        self.wait = wait

    def has_run_out(self, now: float) -> bool:
        """Whether it is held but beyond saving, which the timer is about to find."""
        return self.state == HELD and now >= self.deadline + self.grace

    @property
    def why_it_ran_out(self) -> str:
        return "it reached max_hold" if self.reaches_max_hold else "no renewal came in time"


class Session:
    """Its owner sends `outbox`, wakes `woken`, and calls `tick` at `alarm`."""

    def __init__(self) -> None:
        self.commands: dict[int, Command] = {}
        self.outbox: list[pb.SessionCommand] = []
        self.woken: list[Any] = []
        self.welcome: pb.Welcome | None = None  # of the present stream
        self.heartbeat_due = False
        self.alarm = 0.0
        self.closed = False
        self._ids = itertools.count(1)
        self._heartbeat = 1.0
        self._next_beat = self._excused_until = 0.0
        self._unanswered = 0
        self._silent = False  # a stream was given up for it, and a welcome has been sought since
        self._last_value: bytes | None = None  # for Cached.repeat

    def start(self, now: float, command: Command, waiter: object) -> None:
        """Wakes `waiter` once the command is held, answered or failed."""
        command.id = next(self._ids)
        command.waiter = waiter
        command.give_up_at = now + command.wait
        command.was_sent = self.welcome is not None
        self._ask(now, command, command.message)
        if self.closed:
            self._finish(command, CLOSED)

    def end(self, now: float, command: Command, waiter: object, message: pb.SessionCommand) -> None:
        """Releases or fills, in any state. `waiter` waits only while the outcome is open."""
        self._wake(command)
        command.waiter = waiter
        if command.state == ASKING and command.id:
            self._withdraw(now, command)
        elif command.state == HELD or (command.state == LOST and not self.closed):
            if command.state == LOST:
                keep_ms = message.release.keep_ms
                message = pb.SessionCommand(release={"token": command.token, "keep_ms": keep_ms})
            command.state = ENDING
            command.ended_at = now
            command.give_up_at = now + _RELEASE_PATIENCE
            self._ask(now, command, message)
        if command.state != ENDING or command.loss or now >= command.ended_at + RELEASE_WAIT:
            self._wake(command)

    def stop(self, now: float, failure: Failure, *states: int) -> None:
        """Takes the commands in those states out of the table."""
        for command in [each for each in self.commands.values() if each.state in states]:
            if command.state == HELD:
                self._lose(now, command, failure.message)
            else:
                self._give_up(command, failure)

    def receive(self, now: float, response: pb.SessionResponse) -> None:
        self._unanswered = 0
        sent = response.client_time_ms / 1000
        for event in response.events:
            kind = event.WhichOneof("kind")
            if kind == "cached" and not event.cached.repeat:
                self._last_value = None if event.cached.absent else event.cached.value
            if command := self.commands.get(event.id):
                self._apply(now, sent, command, kind, event)
            elif kind == "welcome":
                self._resume(now, event.welcome)

    def broken(self, now: float, failure: Failure) -> None:
        """The stream has ended, or could not be opened."""
        if self.welcome is None:
            for command in list(self.commands.values()):
                if command.state == HELD or not (failure.is_lasting or now >= command.give_up_at):
                    continue
                if command.state == ASKING:
                    command.failure = failure
                    self._withdraw(now, command)
                else:
                    self._give_up(command, failure)
        self.welcome = None
        self._unanswered = 0
        self.outbox.clear()

    def tick(self, now: float) -> bool:
        """False if the broker is silent, and the stream is to be cancelled."""
        if now > self.alarm + self._heartbeat:
            self._excused_until = now + _EXCUSE
        if now >= self._next_beat:
            self._next_beat = now + self._heartbeat
            self._unanswered += 1
            self.heartbeat_due = True
        is_heard = self._unanswered <= _MISSED_HEARTBEATS
        self._silent = bool(self.commands) and (self._silent or not is_heard)
        self.alarm = self._next_beat
        for command in list(self.commands.values()):
            self.alarm = min(self.alarm, self._check(now, command))
        return is_heard

    def _check(self, now: float, command: Command) -> float:
        """Does what is due, and returns when something next is."""
        if command.is_orphaned and command.is_orphaned():
            if command.state == HELD:
                self._lose(now, command, "its block was abandoned, or its event loop closed")
            self.end(now, command, None, pb.SessionCommand(release={}))
        elif command.state == HELD:
            deadline = command.deadline
            if now < (lose_at := min(deadline + command.grace, max(deadline, self._excused_until))):
                return lose_at
            self._send(pb.SessionCommand(id=command.id, abandon={}))
            self._lose(now, command, command.why_it_ran_out)
        elif command.state == ASKING and self._silent:
            if now < command.give_up_at:
                return command.give_up_at
            command.failure = SILENT
            self._withdraw(now, command)
        elif command.state == ENDING and command.waiter is not None:
            if now < command.ended_at + RELEASE_WAIT:
                return command.ended_at + RELEASE_WAIT
            self._leave_unconfirmed(command, SILENT)
        return inf

    def _apply(
        self, now: float, sent: float, command: Command, kind: str | None, event: pb.SessionEvent
    ) -> None:
        state = command.state
        if kind == "granted" and state == ASKING:
            grant = event.granted
            if sent + grant.valid_ms / 1000 <= now:
                self._send_again(command)
                return
            command.token, command.fence = grant.token, grant.fence
            if command.extra_fences is not None:
                command.extra_fences.update(grant.extra_fences)
            self._extend(command, sent, grant)
            command.state = HELD
            if command.reporter:
                command.reporter.granted(grant.fence)
            self._wake(command)
        elif kind == "released" and state == ENDING:
            if command.token and not event.released.was_held:
                _report_loss(command, command.cause)
            self._finish(command)
        elif kind == "renewed" and state == HELD and not command.has_run_out(now):
            self._extend(command, sent, event.renewed)
        elif kind == "lost" and state == HELD:
            self._lose(now, command, event.lost.message)
        elif kind == "lost" and state == ENDING:
            command.cause = event.lost.message
        elif kind == "failed":
            failure = Failure.of(event.failed.code, event.failed.message)
            if state == HELD:
                self._lose(now, command, failure.message)
            elif failure.code is StatusCode.UNAVAILABLE:
                self._give_up(command, failure)
            else:
                self._finish(command, failure)
        elif kind == "cached" and state != HELD:
            command.value = self._last_value
            self._finish(command)
        elif kind in ("filled", "invalidated", "got", "cleared") and state != HELD:
            command.answer = event
            self._finish(command)

    def _resume(self, now: float, welcome: pb.Welcome) -> None:
        self.welcome = welcome
        self._silent = False
        self._heartbeat = welcome.heartbeat_ms / 1000
        self._next_beat = now + self._heartbeat
        self.alarm = min(self.alarm, self._next_beat)
        for command in self.commands.values():
            self._send_again(command)

    def _ask(self, now: float, command: Command, message: pb.SessionCommand) -> None:
        message.id = command.id
        message.asked_at_ms = int(now * 1000)
        if command.generation:
            message.generation = command.generation
        command.message = message
        self.commands[command.id] = command
        self._send(message)

    def _send_again(self, command: Command) -> None:
        message = command.message
        message.generation = command.generation = command.generation + 1
        command.was_sent = True
        if command.token:
            message.resume.token = command.token
            message.resume.deadline_ms = round(command.deadline * 1000)
        self._send(message)
        if command.state == ENDING and not command.token:
            self._send(pb.SessionCommand(id=command.id, release={}))

    def _withdraw(self, now: float, command: Command) -> None:
        """It stays in the table until the broker confirms that no unread grant is left.

        One that gets no grant leaves at once: a put that was sent again could undo a later one.
        """
        if command.was_sent and command.message.WhichOneof("kind") in ("acquire", "get_or_load"):
            command.state = ENDING
            command.give_up_at = now + _RELEASE_PATIENCE
            self._send(pb.SessionCommand(id=command.id, release={}))
            self._wake(command)
        else:
            self._finish(command)

    def _send(self, message: pb.SessionCommand) -> None:
        if self.welcome is not None:
            self.outbox.append(message)

    def _extend(self, command: Command, sent: float, validity: pb.Grant | pb.Renewed) -> None:
        if (deadline := sent + validity.valid_ms / 1000) >= command.deadline:
            command.deadline = deadline
            command.grace = validity.grace_ms / 1000
            command.reaches_max_hold = validity.reaches_max_hold
            if deadline < self.alarm:
                self.alarm = deadline

    def _lose(self, now: float, command: Command, cause: str) -> None:
        del self.commands[command.id]
        command.state = LOST
        command.deadline = min(command.deadline, now)
        _report_loss(command, cause)

    def _give_up(self, command: Command, failure: Failure) -> None:
        if command.state == ENDING and command.waiter is not None:
            self._leave_unconfirmed(command, failure)
        self._finish(command, failure if command.state == ASKING else None)

    def _leave_unconfirmed(self, command: Command, failure: Failure) -> None:
        if command.ended_at < command.deadline:
            end = "fill" if command.message.HasField("fill") else "release"
            log.warning("the %s of %r is unconfirmed: %s", end, command.name, failure.message)
            if command.reporter:
                command.reporter.ended(None, command.ended_at)
        else:
            _report_loss(command, command.why_it_ran_out)
        self._wake(command)

    def _finish(self, command: Command, failure: Failure | None = None) -> None:
        del self.commands[command.id]
        command.state = DONE
        command.failure = command.failure or failure
        if command.reporter:
            command.reporter.ended(None, command.ended_at)
        self._wake(command)

    def _wake(self, command: Command) -> None:
        if command.waiter is not None:
            self.woken.append(command.waiter)
            command.waiter = None


def _report_loss(command: Command, cause: str) -> None:
    if command.loss is None:
        command.loss = cause or "the broker ended it"
        if command.on_loss:
            command.on_loss()
        log.warning("lost %r: %s", command.name, command.loss)
        if command.reporter:
            command.reporter.ended(command.loss, command.ended_at)
