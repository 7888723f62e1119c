"""Other lock clients. Each takes one lock at a time, with a TTL that outlasts any test.

A peer program reads `lock KIND URL NAME WAIT_MS` and answers `granted` or `busy`, or reads
`unlock` and answers `unlocked`. Either may be answered `error MESSAGE`.
"""

import subprocess

import redis

from tests.support import ROOT, Server, spawn

JAVA = ROOT / "build/clients/java/peer"
REDSYNC = ROOT / "build/clients/go/redsync_peer"
LONG_MS = 120_000


class Program(Server):
    def __init__(self, path):
        super().__init__()
        with self._log.open("ab") as log:
            self.process = spawn(
                [path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, encoding="utf-8"
            )

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def answer(self):
        line = self.process.stdout.readline()
        assert line, self.log[-4000:]
        return line.strip()

    def close(self):
        super().close()
        self.process.communicate()


class Peer:
    """One kind of lock of a peer program, on one Redis."""

    def __init__(self, program, kind, url):
        self._program = program
        self._target = (kind, url)
        self.answer = program.answer

    def start_waiting(self, name, wait_ms):
        self._program.ask("lock", *self._target, name, wait_ms)

    def try_lock(self, name):
        self.start_waiting(name, 0)
        return self.answer()

    def unlock(self):
        self._program.ask("unlock")
        return self.answer()


class RedisPy:
    """Answers as a Peer does."""

    def __init__(self, client):
        self._client = client
        self._lock = None

    def try_lock(self, name):
        self._lock = self._client.lock(name, timeout=LONG_MS / 1000)
        return "granted" if self._lock.acquire(blocking=False) else "busy"

    def unlock(self):
        try:
            self._lock.release()
        except redis.RedisError as error:
            return f"error {error}"
        return "unlocked"
