"""What `inspect` returns. Times are seconds."""

from dataclasses import dataclass

from lockbroker._arguments import MODE_NAMES, Mode
from lockbroker.v1 import broker_pb2 as pb


@dataclass(frozen=True, slots=True)
class Owner:
    program: str
    host: str
    pid: int
    task: str
    """The thread or task; empty if its client did not say."""


@dataclass(frozen=True, slots=True)
class Party:
    """A holder or a waiter."""

    label: str
    owner: Owner | None
    broker: str
    mode: Mode
    permits: int
    fence: int
    age: float
    """How long it has held, or waited."""
    expires_in: float
    kept: bool
    """Released with `keep`: it only keeps others out now."""
    lender: bool
    """A broker that lends the lock to its sticky callers."""


@dataclass(frozen=True, slots=True)
class LockState:
    name: str
    holders: tuple[Party, ...]
    waiters: tuple[Party, ...]
    """In the order in which they will be served."""
    holder_count: int
    waiter_count: int
    """How many there are in all; the lists are cut short on a very crowded lock."""
    capacity: int
    foreign: str | None
    """If another lock client wrote the key: its type and TTL, in words."""


def lock_state(state: pb.LockState) -> LockState:
    return LockState(
        name=state.name,
        holders=tuple(map(_party, state.holders)),
        waiters=tuple(map(_party, state.waiters)),
        holder_count=state.holder_count,
        waiter_count=state.waiter_count,
        capacity=state.capacity,
        foreign=state.foreign or None,
    )


def _party(party: pb.Party) -> Party:
    who = party.owner
    return Party(
        label=party.label,
        owner=Owner(who.program, who.host, who.pid, who.task) if party.HasField("owner") else None,
        broker=party.broker,
        mode=MODE_NAMES.get(party.mode, "exclusive"),
        permits=party.permits,
        fence=party.fence,
        age=party.age_ms / 1000,
        expires_in=party.expires_in_ms / 1000,
        kept=party.kept,
        lender=party.lender,
    )
