"""What the clients held, and the files in which they write it down.

All times are seconds on the machine's monotonic clock, which every process shares.
"""

import os
from typing import NamedTuple

EXCLUSIVE, SHARED, SEMAPHORE = "exclusive", "shared", "semaphore"


class Hold(NamedTuple):
    """One name of one grant. Its client took it for valid over all of [start, end)."""

    client: str
    name: str
    fence: int
    asked: float
    start: float
    end: float
    mode: str = EXCLUSIVE
    permits: int = 0
    capacity: int = 0
    sticky: int = 0  # 1 if it was asked for as such

    @property
    def grant(self):
        """The same for all the names of one acquire."""
        return self.client, self.asked


_FIELD_TYPES = tuple(Hold.__annotations__.values())


class Journal:
    """A client's file. A long hold is written again and again, so that a kill loses little."""

    def __init__(self, path):
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._lines = []

    def write(self, hold):
        self._lines.append(" ".join(map(str, hold)) + "\n")

    def flush(self):
        if self._lines:
            os.write(self._file, "".join(self._lines).encode())
            self._lines.clear()


class History:
    """Follows the journals in a folder."""

    def __init__(self, folder):
        self._folder = folder
        self._offsets = {}
        self._holds = {}
        self._grants = set()

    @property
    def holds(self):
        return self._holds.values()

    @property
    def grants(self):
        return len(self._grants)

    def read(self):
        """Takes in what has been written since the last call, and returns it."""
        fresh = []
        for path in self._folder.glob("*.journal"):
            with path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                data = file.read()
            whole = data[: data.rfind(b"\n") + 1]
            self._offsets[path] = self._offsets.get(path, 0) + len(whole)
            for line in whole.decode().splitlines():
                fields = zip(_FIELD_TYPES, line.split(), strict=True)
                fresh.append(Hold(*(kind(text) for kind, text in fields)))
        self._holds.update(((hold.grant, hold.name), hold) for hold in fresh)
        self._grants.update(hold.grant for hold in fresh if hold.end > hold.start)
        return fresh
