"""All the processes of one run: a Redis topology, three brokers, and a client on each."""

import contextlib
import itertools
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.faults.addressed import AddressedPair, AddressedShard
from tests.faults.clocks import SkewableBroker
from tests.faults.history import History, Journal
from tests.faults.network import Network
from tests.faults.prober import Prober
from tests.faults.rigs import RIGS
from tests.support import HOST, ROOT, Closing, Server, free_port

DEFAULT_LEASE = 10
TOPOLOGIES = RIGS | {"standalone": AddressedPair, "one-shard": AddressedShard}
# With less, the nodes of a Cluster on a busy machine fail each other faster than they can elect.
_FAILURE_MS = {"sentinel": 1000, "cluster": 2000, "one-shard": 2000}
_LEASE_FACTORS = (1, 0.7, 1.3)
_TOKEN = "a-secret-for-the-soak"


def start_broker(rig, name, kind=SkewableBroker, settings=None, **arguments):
    """A broker that the rig's network knows by its `id`; `name` is a number."""
    id = f"broker-{name}"
    identity = {"lockbroker.id": id, "spring.data.redis.client-name": id}
    return kind(rig, identity, settings or {}, **arguments)


class BrokerProcess(SkewableBroker):
    def stop(self):
        """By SIGTERM."""
        self.terminate()
        assert self.wait() == 0, f"{self.id} ended with {self.process.returncode}"

    def start_with_lease(self, lease):
        self.lease = lease
        self.settings["lockbroker.lease"] = f"{round(lease * 1000)}ms"
        self.start("listening")


class ClientProcess(Server):
    """Its library connects to `address`, which usually leads to its own `broker`."""

    def __init__(self, name, broker, journals, **arguments):
        super().__init__()
        self.name, self.broker = name, broker
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self._journals = journals
        self._arguments = arguments | {"name": name, "address": self.address}
        self._lives = 0

    def start(self):
        self._lives += 1
        journal = self._journals / f"{self.name}-{self._lives}.journal"
        seed = f"{self._arguments['seed']} {self.name} {self._lives}"
        arguments = json.dumps(self._arguments | {"journal": str(journal), "seed": seed})
        self._spawn(
            [sys.executable, "-m", "tests.faults.client", arguments],
            {
                "PYTHONPATH": f"{ROOT}:{ROOT}/client/python/src",
                "GRPC_VERBOSITY": "ERROR",
                "LOCKBROKER_TOKEN": _TOKEN,
            },
        )

    def count_lost_holds(self):
        return sum(line.startswith("lost at") for line in self.log.splitlines())


class Stage(Closing):
    """`lease` is in seconds; None takes the default lease and Redis's stock timers.

    One broker has that lease, one a shorter and one a longer. `network` lies between them and
    Redis, and `tunnels` between the clients and them. With `set_nx`, the clients go past the
    brokers and lock by SET NX.
    """

    def __init__(self, topology, seed, lease, program="lockbroker", set_nx=False):
        self.topology, self._program = topology, program
        self.lease = lease or DEFAULT_LEASE
        self.leases = [factor * self.lease for factor in _LEASE_FACTORS]
        self.semaphores = topology != "redlock"
        self.timeline = []  # when each fault began, and its kind
        self.violations = []  # those that a fault has found itself
        self.lost_holds = Counter()  # by the kind of fault, of those that should lose none
        self.spared = None  # a broker that no loss of data may cut off from Redis
        self.visitors_logs = {}
        self._broker_numbers = itertools.count()
        with contextlib.ExitStack() as stack:
            own = stack.enter_context
            failure_ms = _FAILURE_MS.get(topology) if lease else None
            self.rig = own(TOPOLOGIES[topology](failure_ms=failure_ms))
            self.network, self.tunnels = self.rig.network, own(Network())
            self.brokers = [own(self._start_broker(each)) for each in self.leases]
            journals = Path(own(tempfile.TemporaryDirectory(prefix="lockbroker-")))
            self.history = History(journals)
            self.prober = Prober(Journal(journals / "prober.journal"), self.brokers, self.lease)
            self.clients = [
                own(
                    ClientProcess(
                        f"client-{index}",
                        broker,
                        journals,
                        seed=seed,
                        lease=self.lease,
                        semaphores=self.semaphores,
                        brokers=[each.address for each in self.brokers],
                        redis_url=self.rig.servers[0].url if set_nx else None,
                    )
                )
                for index, broker in enumerate(self.brokers)
            ]
            for client in self.clients:
                self.connect(client, client.broker)
                client.start()
            self.close = stack.pop_all().close

    def _start_broker(self, lease, shared=False):
        settings = {"lockbroker.shutdown-grace": f"{round(self.lease * 250)}ms"}
        return start_broker(
            self.rig,
            next(self._broker_numbers),
            BrokerProcess,
            settings | ({"lockbroker.auth.token": _TOKEN} if shared else {}),
            host="0.0.0.0" if shared else HOST,
            lease=lease,
            program=self._program,
            wait="listening",
        )

    @contextlib.contextmanager
    def visiting_broker(self, lease, shared=False):
        """One more broker, killed afterwards. A `shared` one is no sidecar, and wants a token."""
        with self._start_broker(lease, shared) as broker:
            try:
                yield broker
            finally:
                self.visitors_logs[broker.id] = broker.log

    def connect(self, client, broker, at_once=False):
        """The client's next connection leads to `broker`. `at_once` cuts the one that it has."""
        self.tunnels.forward(broker.id, client.port, broker.port)
        if at_once:
            self.tunnels.cut_open_connections(client.port)

    def note(self, kind):
        self.timeline.append((time.monotonic(), kind))

    @contextlib.contextmanager
    def counting_lost_holds(self, client):
        """Counts those that `client` loses meanwhile, or within its broker's lease after."""
        before = client.count_lost_holds()
        yield
        time.sleep(client.broker.lease)
        self.lost_holds[self.timeline[-1][1]] += client.count_lost_holds() - before

    @property
    def processes(self):
        """All of them, by a name that can be a file's."""
        return {
            **{broker.id: broker for broker in self.brokers},
            **{client.name: client for client in self.clients},
            **{f"redis-{server.port}": server for server in self.rig.servers},
            **{f"sentinel-{server.port}": server for server in self.rig.sentinels},
        }
