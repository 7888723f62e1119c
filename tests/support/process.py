"""Child processes that cannot outlive the test process."""

import os
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .waiting import PATIENCE, eventually

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("LOCKBROKER_BIN", ROOT / "build/release/bin")).resolve()

# The parent-death signal fires when the spawning *thread* ends, so one lasting thread spawns all.
_spawner = ThreadPoolExecutor(1, "spawner")


def environment(extra=None):
    """Our environment without the developer's own broker and Spring settings, plus `extra`."""
    kept = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(("LOCKBROKER_", "SPRING_"))
    }
    return kept | {key: str(value) for key, value in (extra or {}).items()}


def spawn(command, env=None, **popen_arguments):
    """Like Popen, but the child dies with this process. `env` adds to `environment()`."""
    command = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
    return _spawner.submit(
        subprocess.Popen, command, env=environment(env), **popen_arguments
    ).result()


class Closing:
    """Makes a class with `close` a context manager."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Server(Closing):
    """A restartable child process with a private folder and a captured log."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="lockbroker-")
        self.folder = Path(self._folder.name)
        self._log = self.folder / "output.log"
        self._log.touch()
        self.process = None

    def _spawn(self, command, env=None):
        with self._log.open("ab") as log:
            self.process = spawn(
                command, env, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        """All that it has printed, over all its runs."""
        return self._log.read_text(errors="replace")

    def wait_until(self, check, timeout=PATIENCE, **arguments):
        """Like `eventually`, but fails at once if the process ends, and shows the log."""

        def alive_and_checked():
            result = check()
            assert result or self.running, f"the process ended with {self.process.returncode}"
            return result

        try:
            return eventually(alive_and_checked, timeout, what=check.__qualname__, **arguments)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log[-4000:]}") from None

    def wait_for_log(self, *words, timeout=PATIENCE):
        """Returns the first line that has all of `words`."""

        def logged():
            return next(
                (line for line in self.log.splitlines() if all(word in line for word in words)),
                None,
            )

        return self.wait_until(logged, timeout)

    def wait(self, timeout=PATIENCE):
        """Returns the exit code."""
        return self.process.wait(timeout)

    def kill(self):
        if self.running:
            self.process.kill()
            self.process.wait()

    def terminate(self):
        """Sends SIGTERM, and does not wait."""
        self.process.terminate()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        self.kill()
        self._folder.cleanup()
