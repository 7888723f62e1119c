"""The four topologies behind one interface."""

import time

import redis

from .ports import HOST
from .process import Closing
from .redis_server import Redis, Sentinel
from .waiting import PATIENCE, eventually

SLOTS = 16_384
_SYNC_AT_ONCE = "repl-diskless-sync-delay 0"


class Rig(Closing):
    """Running Redis servers. `options` and other arguments go to each Redis.

    topology   its name
    servers    all that hold data, masters and replicas
    settings   the broker settings that reach it
    failure_ms how soon Sentinel or Cluster takes a server for dead; None leaves the stock timers
    """

    topology = ""

    def __init__(self, *options, failure_ms=1000, **arguments):
        self.failure_ms = failure_ms
        self.servers = []
        self.sentinels = []
        self._options = options
        self._arguments = arguments
        try:
            self._build()
        except BaseException:
            self.close()
            raise

    def _add(self, *options, **arguments):
        server = Redis(*options, *self._options, **arguments | self._arguments)
        self.servers.append(server)
        return server

    def _login(self):
        password = self.servers[0].password
        return {"spring.data.redis.password": password} if password else {}

    def masters(self):
        """The running servers that call themselves master. Thaw frozen ones first."""
        return [server for server in self.servers if server.running and server.is_master()]

    def owners(self, key):
        """The masters that keep the lock `key`: one, except on Redlock."""
        return self.masters()

    def cache_owner(self, key):
        """The master that keeps the cached value `key`."""
        return self.owners(key)[0]

    def keys(self, containing=""):
        keys = {key for master in self.masters() for key in master.client.scan_iter(count=1000)}
        return {key for key in keys if containing in key}

    def close(self):
        for server in self.sentinels + self.servers:
            server.close()


class StandaloneRig(Rig):
    topology = "standalone"

    def _build(self):
        self.settings = self._add(opened=True).settings


class SentinelRig(Rig):
    """A master, a replica and three `sentinels`."""

    topology = "sentinel"
    master_name = "locks"

    def __init__(self, *options, sentinel_password=None, **arguments):
        self._sentinel_password = sentinel_password
        super().__init__(*options, **arguments)

    def _build(self):
        master = self._add(_SYNC_AT_ONCE)
        replica = self._add(_SYNC_AT_ONCE, f"replicaof {HOST} {master.port}")
        replica.wait_until(replica.is_synced_replica)
        watch = {"monitor": f"{HOST} {master.port} 2"}
        if self.failure_ms:
            watch |= {
                "down-after-milliseconds": self.failure_ms,
                "failover-timeout": 3 * self.failure_ms,
            }
        if master.password:
            watch["auth-pass"] = master.password
        options = [
            f"sentinel {option} {self.master_name} {value}" for option, value in watch.items()
        ]
        for _ in range(3):
            self.sentinels.append(
                Sentinel(*options, password=self._sentinel_password, tls=master.tls)
            )
        eventually(self.is_settled)
        self.settings = self._login() | {
            "spring.data.redis.sentinel.master": self.master_name,
            "spring.data.redis.sentinel.nodes": [sentinel.address for sentinel in self.sentinels],
        }
        if self._sentinel_password:
            self.settings["spring.data.redis.sentinel.password"] = self._sentinel_password

    def is_settled(self):
        """Whether every Sentinel knows its peers and the replica, so that a failover can happen."""
        views = [sentinel.client.sentinel_master(self.master_name) for sentinel in self.sentinels]
        return all(view["num-other-sentinels"] == 2 and view["num-slaves"] >= 1 for view in views)


class ClusterRig(Rig):
    """Three masters. With `replicas`, servers[i + 3] starts as the replica of servers[i]."""

    topology = "cluster"
    shards = 3

    def __init__(self, *options, replicas=False, **arguments):
        self._size = self.shards * (2 if replicas else 1)
        super().__init__(*options, **arguments)

    def _build(self):
        timers = [f"cluster-node-timeout {self.failure_ms}"] if self.failure_ms else []
        for index in range(self._size):
            server = self._add("cluster-enabled yes", _SYNC_AT_ONCE, *timers)
            self.command(server, "SET-CONFIG-EPOCH", index + 1)
        masters, replicas = self.servers[: self.shards], self.servers[self.shards :]
        for index, master in enumerate(masters):
            first, end = (SLOTS * each // self.shards for each in (index, index + 1))
            self.command(master, "ADDSLOTS", *range(first, end))
        for index, server in enumerate(self.servers):
            for other in self.servers[:index]:
                self.command(server, "MEET", HOST, other.port)
        for master, replica in zip(masters, replicas, strict=False):
            self._replicate(master, replica)
        eventually(self.is_settled, PATIENCE * max(self.shards // 20, 1))
        nodes = [master.address for master in masters]
        self.settings = self._login() | {"spring.data.redis.cluster.nodes": nodes}

    def _replicate(self, master, replica):
        master_id = self.command(master, "MYID")
        eventually(
            lambda: self.command(replica, "REPLICATE", master_id), ignoring=redis.ResponseError
        )
        replica.wait_until(replica.is_synced_replica)

    @staticmethod
    def command(server, *arguments):
        """Runs a CLUSTER subcommand, and returns Redis's reply unparsed."""
        return server.client.execute_command("CLUSTER", *arguments)

    def is_settled(self):
        """Whether every node is up, and knows all the others in their roles."""
        return all(
            "cluster_state:ok" in self.command(server, "INFO")
            and (nodes := self.command(server, "NODES")).count("master") == self.shards
            and nodes.count("slave") == self._size - self.shards
            for server in self.servers
        )

    def owners(self, key):
        asked = self.masters()[0]
        slot = self.command(asked, "KEYSLOT", key)
        (port,) = (
            owner[1]
            for first, last, owner, *_ in self.command(asked, "SLOTS")
            if first <= slot <= last
        )
        return [server for server in self.servers if server.port == port]

    def move_slots(self, slots, source, target, pause=0.0):
        """Moves them as redis-cli does, but side by side and a key at a time, `pause` apart."""
        source_id, target_id = (self.command(each, "MYID") for each in (source, target))
        for slot in slots:
            self.command(target, "SETSLOT", slot, "IMPORTING", source_id)
            self.command(source, "SETSLOT", slot, "MIGRATING", target_id)
        others = [master for master in self.masters() if master not in (source, target)]
        for slot in slots:
            while keys := self.command(source, "GETKEYSINSLOT", slot, 1):
                source.client.migrate(HOST, target.port, keys, 0, 30_000, replace=True)
                time.sleep(pause)
            for master in (target, source, *others):
                self.command(master, "SETSLOT", slot, "NODE", target_id)


class RedlockRig(Rig):
    """Three independent masters. The first also keeps cached values."""

    topology = "redlock"

    def _build(self):
        nodes = [self._add(opened=True).url for _ in range(3)]
        self.settings = self.servers[0].settings | {"lockbroker.redlock.nodes": nodes}

    def cache_owner(self, key):
        return self.servers[0]


RIGS = {rig.topology: rig for rig in (StandaloneRig, SentinelRig, ClusterRig, RedlockRig)}
