"""The tests' end of the drivers' line protocol, which README.md describes."""

import itertools
import queue
import subprocess
import threading
from collections import defaultdict

import pytest

from tests.support import BIN, PATIENCE, ROOT, Server, spawn

BUILT = ROOT / "build/clients"
COMMANDS = {
    "cpp": [BIN / "conformance_driver"],
    "go": [BUILT / "go/conformance_driver"],
    "java": [BUILT / "java/conformance_driver"],
    "node": [BUILT / "node/conformance_driver"],
    "python": [BUILT / "python/conformance_driver"],
    "asyncio": [BUILT / "python/conformance_driver", "--asyncio"],
}
TOOLCHAINS = {"go": ["go"], "java": ["java", "mvn"], "node": ["node", "npm"]}


def needs(*clients):
    return pytest.mark.toolchain(*(tool for each in clients for tool in TOOLCHAINS.get(each, [])))


def marks_of(client):
    """For a conformance case. Those of one client run on one worker, and so share a driver."""
    return [needs(client), pytest.mark.xdist_group(f"client-{client}")]


class Command:
    """One ID. `send` returns it, so that `expect` can follow."""

    def __init__(self, driver, id):
        self._driver = driver
        self._id = id
        self._events = driver.events[id]

    def send(self, verb, *words, **options):
        self._driver.write(verb, self._id, *words, *(f"{k}={v}" for k, v in options.items()))
        return self

    def next(self):
        try:
            return self._events.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"no event for {self._id}\n{self._driver.log[-2000:]}") from None

    def expect(self, *words):
        """Asserts that the next event, less its ID, starts with `words`, and returns the rest."""
        event = self.next()
        assert event[: len(words)] == list(words), " ".join(event)
        return event[len(words) :]

    def granted(self):
        """Returns the first fence."""
        return int(self.expect("granted")[0])

    def unlock(self, **options):
        self.send("unlock", **options).expect("unlocked", "held")

    def nest(self, key):
        """Has this load's loader ask for `key`, and returns that load."""
        inner = self._driver.new_command()
        self.send("nest", inner._id, key)
        return inner

    def is_valid(self):
        return self.send("check").expect("valid") == ["true"]

    def expect_lapsed(self):
        """Asserts that the hold reads as invalid right now, and that its loss is signalled."""
        self.send("check")
        lost, checked = sorted([self.next(), self.next()])
        assert (lost[0], checked) == ("lost", ["valid", "false"])

    @property
    def is_quiet(self):
        return self._events.empty()


class Driver(Server):
    """A running driver. Keyword arguments are its LOCKBROKER_* variables, and `env` any others."""

    def __init__(self, client, address, env=None, **variables):
        super().__init__()
        self.events = defaultdict(queue.SimpleQueue)
        self._ids = itertools.count(1)
        variables["address"] = address
        with self._log.open("ab") as log:
            self.process = spawn(
                COMMANDS[client],
                {f"LOCKBROKER_{key.upper()}": value for key, value in variables.items()}
                | (env or {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
            )
        assert self.process.stdout.readline() == "ready\n", self.log
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout as lines:
            for verb, id, *words in map(str.split, lines):
                self.events[id].put([verb, *words])

    def write(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def new_command(self):
        return Command(self, f"c{next(self._ids)}")

    def send(self, verb, *words, **options):
        return self.new_command().send(verb, *words, **options)

    def lock(self, *names, **options):
        return self.send("lock", ",".join(names), **options)

    def held(self, *names, **options):
        command = self.lock(*names, **options)
        command.granted()
        return command

    def finish(self):
        """Ends its input, and returns its exit code."""
        self.process.stdin.close()
        return self.wait()

    def close(self):
        print(f"--- stderr of the driver\n{self.log[-4000:]}")
        super().close()
        self.process.stdin.close()
