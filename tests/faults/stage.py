"""All the processes of one run: a Redis topology, three brokers, and a client on each."""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

from tests.faults import workload
from tests.faults.clocks import SkewableBroker
from tests.faults.history import History
from tests.faults.rigs import RIGS
from tests.support import ROOT, Closing, Server

DEFAULT_LEASE = 10
# With less, the nodes of a Cluster on a busy machine fail each other faster than they can elect.
_FAILURE_MS = {"sentinel": 1000, "cluster": 2000}


def start_broker(rig, name, kind=SkewableBroker, **arguments):
    """A broker that the rig's network knows by its `id`; `name` is a number."""
    id = f"broker-{name}"
    return kind(rig, {"lockbroker.id": id, "spring.data.redis.client-name": id}, **arguments)


class ClientProcess(Server):
    def __init__(self, name, journals, **arguments):
        super().__init__()
        self.name = name
        self._journals = journals
        self._arguments = arguments | {"name": name}
        self._lives = 0
        self.start()

    def start(self):
        self._lives += 1
        journal = self._journals / f"{self.name}-{self._lives}.journal"
        seed = f"{self._arguments['seed']} {self.name} {self._lives}"
        arguments = json.dumps(self._arguments | {"journal": str(journal), "seed": seed})
        self._spawn(
            [sys.executable, "-m", "tests.faults.client", arguments],
            {"PYTHONPATH": f"{ROOT}:{ROOT}/client/python/src", "GRPC_VERBOSITY": "ERROR"},
        )


class Stage(Closing):
    """`lease` is in seconds; None takes the default lease and Redis's stock timers.

    With `set_nx`, the clients go past the brokers and lock by SET NX.
    """

    def __init__(self, topology, seed, lease, program="lockbroker", set_nx=False):
        with contextlib.ExitStack() as stack:
            own = stack.enter_context
            self.lease = lease or DEFAULT_LEASE
            self.rig = own(RIGS[topology](failure_ms=_FAILURE_MS.get(topology) if lease else None))
            self.network = self.rig.network
            self.semaphores = topology != "redlock"
            self.brokers = [
                own(start_broker(self.rig, index, lease=lease, program=program, wait="listening"))
                for index in range(workload.CLIENTS)
            ]
            journals = Path(own(tempfile.TemporaryDirectory(prefix="lockbroker-")))
            self.history = History(journals)
            addresses = [broker.address for broker in self.brokers]
            self.clients = [
                own(
                    ClientProcess(
                        f"client-{index}",
                        journals,
                        seed=seed,
                        lease=self.lease,
                        semaphores=self.semaphores,
                        brokers=addresses[index:] + addresses[:index],
                        redis_url=self.rig.servers[0].url if set_nx else None,
                    )
                )
                for index in range(workload.CLIENTS)
            ]
            self.close = stack.pop_all().close

    @property
    def processes(self):
        """All of them, by a name that can be a file's."""
        return {
            **{broker.id: broker for broker in self.brokers},
            **{client.name: client for client in self.clients},
            **{f"redis-{server.port}": server for server in self.rig.servers},
            **{f"sentinel-{server.port}": server for server in self.rig.sentinels},
        }
