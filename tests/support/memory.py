"""Loads that press on a broker's memory, sent as raw bytes so that they cost the test little."""

import collections
import os
import queue
import tempfile
from pathlib import Path

import grpc

from lockbroker.v1 import broker_pb2 as pb

from .process import Closing
from .waiting import PATIENCE

MIB = 1 << 20
OUT_OF_MEMORY = ("RESOURCE_EXHAUSTED", "memory budget", "lockbroker.limits.memory")
CGROUP = os.environ.get("MEMORY_CGROUP")


class Cap(Closing):
    """A group under $MEMORY_CGROUP with a limit that the kernel enforces, as on a container."""

    def __init__(self, limit):
        self._group = Path(tempfile.mkdtemp(dir=CGROUP))
        if (self._group / "memory.max").exists():
            self._peak = "memory.peak"
            limits = {"memory.max": limit, "memory.swap.max": 0}
        else:  # cgroup v1
            self._peak = "memory.max_usage_in_bytes"
            limits = {"memory.limit_in_bytes": limit, "memory.swappiness": 0}
        for file, value in limits.items():
            (self._group / file).write_text(str(value))
        self.launcher = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', self._group / "cgroup.procs"]

    def close(self):
        peak = int((self._group / self._peak).read_text())
        print(f"the group's peak, with the kernel's share, was {peak // MIB} MiB")
        self._group.rmdir()


def raw(client, kind, method):
    """A method of the Broker service that takes and gives bytes; `kind` is as in grpc.Channel."""
    return getattr(client.channel, kind)(f"/lockbroker.v1.Broker/{method}")


def outcomes(calls):
    """Counts how the calls begin: "OK" for a first response, or else by their status."""
    counts = collections.Counter()
    for call in calls:
        try:
            next(call)
            counts["OK"] += 1
        except StopIteration:
            counts[call.code().name] += 1
        except grpc.RpcError as error:
            counts[error.code().name] += 1
    return counts


def statuses(calls):
    """Counts the statuses with which the calls end."""
    return collections.Counter(call.code().name for call in calls)


def batch(commands):
    return pb.SessionRequest(commands=commands).SerializeToString()


class RawSession(Closing):
    """A Session that reads only when it is asked to."""

    def __init__(self, client):
        self._outbox = queue.SimpleQueue()
        self.call = raw(client, "stream_stream", "Session")(
            iter(self._outbox.get, None), timeout=10 * PATIENCE
        )

    def send(self, request):
        self._outbox.put(request)

    def run(self, commands):
        """Counts the answers to the commands, by their kind or their status code."""
        self.send(batch(commands))
        counts = collections.Counter()
        while counts.total() < len(commands):
            for event in pb.SessionResponse.FromString(next(self.call)).events:
                if (kind := event.WhichOneof("kind")) != "renewed":
                    counts[event.failed.code or kind] += 1
        return counts

    def half_close(self):
        self._outbox.put(None)

    def close(self):
        self.half_close()
        self.call.cancel()
