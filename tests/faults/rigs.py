"""The four topologies on a Network, with the means to fail over and to move slots."""

import itertools

import redis
from redis.crc import key_slot

from tests.faults.clocks import SkewableRedis
from tests.faults.network import HOLD, REPLIES, REQUESTS, Network
from tests.support import HOST, Sentinel, eventually, free_port, rigs
from tests.support.ports import CLUSTER_BUS_OFFSET

PATIENCE = 120  # seconds; enough for Sentinel's stock timers
SYNC_AT_ONCE = "repl-diskless-sync-delay 0"
# With these, Sentinel tidies up after a failover in about a second, not in twenty.
_BRISK_SENTINEL = [
    "INFO-PERIOD",
    500,
    "PUBLISH-PERIOD",
    400,
    "ASK-PERIOD",
    200,
    "TILT-PERIOD",
    2000,
]


def wait_for(check):
    return eventually(check, PATIENCE, ignoring=redis.RedisError, interval=0.1)


def names(parties):
    """How the network knows these brokers and servers."""
    return {getattr(party, "id", party.address) for party in parties}


class _Networked:
    """Puts each server behind `network`: its `port` and `address` are then the public ones."""

    def __init__(self, *options, **arguments):
        self.network = Network()
        super().__init__(*options, **arguments)
        self.settle()

    def _add(self, *options, **arguments):
        return self._publish(self._start_server, *options, **arguments)

    def _start_server(self, *options, **arguments):
        self.servers.append(SkewableRedis(*options, *self._options, **arguments | self._arguments))
        return self.servers[-1]

    def _publish(self, start, *options, **arguments):
        port = free_port()
        address = f"{HOST}:{port}"
        source = f"bind-source-addr {self.network.join(address)}"
        server = start(source, *options, *self._announce(start, port), **arguments)
        self.network.forward(address, port, server.port)
        if self.topology == "cluster":
            self.network.forward(
                address, *(each + CLUSTER_BUS_OFFSET for each in (port, server.port))
            )
        server.own_port, server.port, server.address = server.port, port, address
        return server

    def _announce(self, start, port):
        if start is Sentinel:
            return [f"sentinel announce-ip {HOST}", f"sentinel announce-port {port}"]
        return [
            f"replica-announce-ip {HOST}",
            f"replica-announce-port {port}",
            f"cluster-announce-ip {HOST}",
            f"cluster-announce-port {port}",
            f"cluster-announce-bus-port {port + CLUSTER_BUS_OFFSET}",
        ]

    def isolate(self, *parties):
        """Cuts these brokers and servers off from all the others, until the network heals."""
        self.network.isolate(names(parties))

    def cut_between(self, one, other):
        """Lets nothing pass between these two servers, which all others still reach."""
        for callers, servers in ((one, other), (other, one)):
            for direction in (REQUESTS, REPLIES):
                self.network.impair(HOLD, names([callers]), names([servers]), direction)

    def is_ready(self):
        return True

    def tag_on(self, _master):
        """What a key's name must begin with to lie on that master."""
        return ""

    def settle(self):
        """Waits until all agree on their roles, and another failover could happen."""
        wait_for(self.is_ready)

    def replica_of(self, master):
        """Call it once settled."""
        (replica,) = (
            server
            for server in self.servers
            if server.client.info("replication").get("master_port") == master.port
        )
        return replica

    def close(self):
        super().close()
        self.network.close()


class _Independent(_Networked):
    def is_settled(self):
        return True


class StandaloneRig(_Independent, rigs.StandaloneRig):
    pass


class RedlockRig(_Independent, rigs.RedlockRig):
    pass


class SentinelRig(_Networked, rigs.SentinelRig):
    def _build(self):
        master = self._add(SYNC_AT_ONCE)
        replica = self._add(SYNC_AT_ONCE, f"replicaof {HOST} {master.port}")
        wait_for(replica.is_synced_replica)
        options = [f"sentinel monitor {self.master_name} {HOST} {master.port} 2"]
        if self.failure_ms:
            options += [
                f"sentinel down-after-milliseconds {self.master_name} {self.failure_ms}",
                f"sentinel failover-timeout {self.master_name} {2 * self.failure_ms}",
            ]
        for _ in range(3):
            self.sentinels.append(self._publish(Sentinel, *options))
            if self.failure_ms:
                self.sentinels[-1].client.execute_command("SENTINEL", "DEBUG", *_BRISK_SENTINEL)
        self.settings = {
            "spring.data.redis.sentinel.master": self.master_name,
            "spring.data.redis.sentinel.nodes": [sentinel.address for sentinel in self.sentinels],
        }

    def is_ready(self):
        masters = self.masters()
        if len(masters) != 1 or not self.is_settled():
            return False
        for sentinel in self.sentinels:
            master = sentinel.client.sentinel_master(self.master_name)
            (replica,) = sentinel.client.sentinel_slaves(self.master_name)
            seen = (
                master["port"],
                master["flags"],
                replica["flags"],
                replica["master-link-status"],
            )
            if seen != (masters[0].port, "master", "slave", "ok"):
                return False
        return all(server.is_synced_replica() for server in self.servers if server not in masters)

    def fail_over(self, replica):
        """Promotes `replica` while its master lives."""
        sentinel = self.sentinels[0].client
        wait_for(lambda: replica.is_master() or not sentinel.sentinel_failover(self.master_name))

    def promote_in_haste(self, server):
        """Has the Sentinels name `server`, without waiting for the last failover to settle."""
        sentinel = self.sentinels[0].client

        def is_named():
            return sentinel.sentinel_master(self.master_name)["port"] == server.port

        wait_for(lambda: is_named() or not sentinel.sentinel_failover(self.master_name))


class ClusterRig(_Networked, rigs.ClusterRig):
    def __init__(self, *options, replicas=True, **arguments):
        options = ("cluster-allow-replica-migration no", *options)
        super().__init__(*options, replicas=replicas, **arguments)

    def is_ready(self):
        if not self.is_settled():
            return False
        masters = self.masters()
        maps = {
            str([(first, last, owner[1]) for first, last, owner, *_ in self._slot_map(server)])
            for server in self.servers
        }
        replicas = [server for server in self.servers if server not in masters]
        return len(maps) == 1 and all(replica.is_synced_replica() for replica in replicas)

    def _slot_map(self, server):
        return sorted(self.command(server, "SLOTS"))

    def fail_over(self, replica, *how):
        """Promotes `replica` while its master lives. `how` is nothing, FORCE or TAKEOVER."""

        def promoted():
            self.command(replica, "FAILOVER", *how)
            return eventually(replica.is_master, timeout=5)

        eventually(
            lambda: replica.is_master() or promoted(),
            PATIENCE,
            ignoring=(AssertionError, redis.ResponseError),
        )

    def promote_in_haste(self, server):
        """As soon as it knows itself for a replica, whether or not it has any data."""
        wait_for(lambda: not server.is_master())
        self.fail_over(server, "TAKEOVER")

    def tag_on(self, master):
        tags = (f"{{{number}}}" for number in itertools.count())
        return next(tag for tag in tags if self.owners(tag) == [master])

    def force_slots(self, slots, target):
        """Gives them to `target` without their keys."""
        self.command(target, "BUMPEPOCH")
        for slot in slots:
            self.command(target, "SETSLOT", slot, "NODE", self.command(target, "MYID"))

    def add_master(self):
        """A new node without slots, known to all."""
        newcomer = self._add("cluster-enabled yes")
        for server in self.servers[:-1]:
            self.command(newcomer, "MEET", HOST, server.port)

        def knows_all(server):
            nodes = self.command(server, "NODES")
            return len(nodes.splitlines()) == len(self.servers) and "handshake" not in nodes

        wait_for(lambda: all(map(knows_all, self.servers)))
        wait_for(lambda: "cluster_state:ok" in self.command(newcomer, "INFO"))
        return newcomer

    def slots_of(self, master, names=()):
        """The lowest slot of `master`, and those of its slots in which one of `names` lies."""
        ranges = [
            range(first, last + 1)
            for first, last, owner, *_ in self._slot_map(master)
            if owner[1] == master.port
        ]
        used = {key_slot(name.encode()) for name in names}
        return sorted({ranges[0][0], *(slot for slot in used if any(slot in r for r in ranges))})


class OneShardRig(ClusterRig):
    shards = 1


RIGS = {rig.topology: rig for rig in (StandaloneRig, SentinelRig, ClusterRig, RedlockRig)}
