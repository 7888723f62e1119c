"""Judges a history against the promises. It knows nothing of brokers or Redis."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

from tests.faults.history import EXCLUSIVE, SEMAPHORE, SHARED


class Violation(NamedTuple):
    kind: str  # "overlap", "capacity", "fence" or "progress"
    at: float
    text: str


def check(holds):
    """All violations of exclusion and of rising fences, earliest first."""
    violations = [
        violation
        for history in _by_name(holds)
        for rule in (_exclusion, _fences)
        for violation in rule(history)
    ]
    return sorted(violations, key=lambda violation: violation.at)


def _by_name(holds):
    """For each name, its holds by start. One that had run out when it was read held nothing."""
    histories = defaultdict(list)
    for hold in sorted(holds, key=lambda hold: hold.start):
        if hold.end > hold.start:
            histories[hold.name].append(hold)
    return histories.values()


def _conflict(one, other):
    return one.mode != other.mode or one.mode == EXCLUSIVE


def _exclusion(history):
    valid = []
    for hold in history:
        valid = [other for other in valid if other.end > hold.start]
        if rival := next((other for other in valid if _conflict(hold, other)), None):
            yield Violation("overlap", hold.start, f"{hold} was granted during {rival}")
        valid.append(hold)
        if hold.mode == SEMAPHORE:
            taken = sum(other.permits for other in valid)
            capacity = min(other.capacity for other in valid if other.mode == SEMAPHORE)
            if taken > capacity:
                yield Violation("capacity", hold.start, f"{taken} of {capacity} taken by {valid}")


def _fences(history):
    """A hold's fence is above those of all holds that are known to have been granted before it.

    Holds that can be valid together may hear of their grants in any order, so of those, only the
    ones that began before it was asked for are known to be earlier. Sticky readers may share
    a fence, so theirs need only be above those of the writers.
    """
    starts = [hold.start for hold in history]
    highest_so_far = list(accumulate(history, _higher))
    highest_by_mode = {}
    for hold in history:
        earlier = [other for other in highest_by_mode.values() if _conflict(hold, other)]
        count = bisect_left(starts, hold.asked)
        if count and not (hold.sticky and hold.mode == SHARED):
            earlier.append(highest_so_far[count - 1])
        if rival := next((other for other in earlier if other.fence >= hold.fence), None):
            yield Violation("fence", hold.start, f"{hold} does not rise above {rival}")
        highest_by_mode[hold.mode] = _higher(highest_by_mode.get(hold.mode, hold), hold)


def _higher(one, other):
    return one if one.fence >= other.fence else other


def count_grants(holds):
    """How many grants there were, and how many of them had to wait for another hold to end."""
    grants, contended = set(), set()
    for history in _by_name(holds):
        ends = sorted(hold.end for hold in history)
        unshared_ends = sorted(hold.end for hold in history if hold.mode != SHARED)
        for hold in history:
            grants.add(hold.grant)
            awaited = unshared_ends if hold.mode == SHARED else ends
            if bisect_right(awaited, hold.start) > bisect_right(awaited, hold.asked):
                contended.add(hold.grant)
    return len(grants), len(contended)


class Progress:
    """After a healing, each of these clients and each of these names must be granted again."""

    def __init__(self, healed_at, clients, names):
        self._healed_at = healed_at
        self._awaited = {*clients, *names}

    def see(self, holds):
        """Returns whether all have been."""
        for hold in holds:
            if self._healed_at < hold.start < hold.end:
                self._awaited -= {hold.client, hold.name}
        return not self._awaited

    def violations(self):
        if not self._awaited:
            return []
        text = f"no grant since the healing for {', '.join(sorted(self._awaited))}"
        return [Violation("progress", self._healed_at, text)]
