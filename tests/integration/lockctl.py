"""Runs lockctl for the tests."""

import contextlib
import os
import select
import signal
import subprocess
import time
from pathlib import Path

from tests.support import BIN, PATIENCE, Closing, eventually, spawn

USAGE, ABSENT, UNAVAILABLE, BUSY, LOST, DENIED = 64, 66, 69, 75, 76, 77

# Prints the ids of the keeper, the shell, a grandchild that ignores SIGTERM, and one that
# timeout(1) has moved to another process group. Then it waits for a line.
FAMILY = """
echo $PPID; echo $$
sh -c 'trap "" TERM; echo $$; exec sleep 120' &
timeout 120 sh -c 'echo $$; exec sleep 120' &
read line
"""


class Output:
    """Reads a pipe or a terminal up to the text that a test expects."""

    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.unread = b""

    def until(self, text):
        """Returns what came before `text`, and consumes both."""
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self.unread:
            left = max(0, deadline - time.monotonic())
            ready = select.select([self.descriptor], [], [], left)[0]
            more = os.read(self.descriptor, 65536) if ready else b""
            assert more, f"expected {text!r}, but got {self.unread!r}"
            self.unread += more
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def line(self):
        return self.until("\n")


class Lockctl(Closing):
    """A running lockctl, in a session of its own."""

    def __init__(self, address, *arguments, env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        # The tests' own setting would turn gRPC's log on.
        unset = [] if "GRPC_VERBOSITY" in (env or {}) else ["env", "--unset=GRPC_VERBOSITY"]
        self.process = spawn(
            [*unset, BIN / "lockctl", *arguments],
            {"LOCKBROKER_ADDRESS": address, **(env or {})},
            start_new_session=True,
            **pipes,
        )
        self.pid = self.process.pid
        self.stdout = Output(self.process.stdout.fileno())
        self.stderr = Output(self.process.stderr.fileno())

    def finish(self, feed=None):
        """Waits for the end, and sets `code`, and `out` and `err` to the rest of the output."""
        out, err = self.process.communicate(feed, timeout=2 * PATIENCE)
        self.code = self.process.returncode
        self.raw = self.stdout.unread + out
        self.out = self.raw.decode(errors="replace")
        self.err = (self.stderr.unread + err).decode()
        return self

    def close(self):
        with self.process:
            self.process.kill()


def lockctl(address, *arguments, feed=None, env=None):
    with Lockctl(address, *arguments, env=env) as running:
        return running.finish(feed)


def state(pid):
    """The kernel's letter for a process, such as T for stopped; None if it is dead."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        letter = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        return None if letter in "ZX" else letter
    return None


def start_family(own, address, name, *flags):
    running = own(Lockctl(address, "run", name, *flags, "--", "sh", "-c", FAMILY))
    keeper, *family = (int(running.stdout.line()) for _ in range(4))
    return running, keeper, family


def queue_behind(own, broker, name):
    successor = own(broker.hold(name, wait_ms=-1))
    eventually(lambda: broker.inspect(name).waiter_count)
    return successor


def alive(family):
    return [pid for pid in family if state(pid)]


class Terminal(Closing):
    """An interactive bash on a pseudo-terminal, with lockctl on its path."""

    def __init__(self, address):
        self.master, slave = os.openpty()
        self.shell = spawn(
            ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            {
                "LOCKBROKER_ADDRESS": address,
                "PATH": f"{BIN}:{os.environ['PATH']}",
                "PS1": "prompt> ",
                "HISTFILE": "",
            },
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        self.until = Output(self.master).until
        self.until("prompt> ")
        self.type("stty -echo\n")
        self.until("prompt> ")

    def type(self, keys):
        os.write(self.master, keys.encode())

    def status(self):
        """Waits for the prompt, and returns the last exit status."""
        self.until("prompt> ")
        self.type("echo status=$?\n")
        self.until("status=")
        return int(self.until("prompt> "))

    def close(self):
        self.shell.send_signal(signal.SIGHUP)
        os.close(self.master)
        self.shell.wait(PATIENCE)
