"""The rigs whose brokers know one address, which a DNS name or a proxy points at the master."""

import time

from tests.faults.network import HOLD, REQUESTS
from tests.faults.rigs import SYNC_AT_ONCE, OneShardRig, StandaloneRig, names, wait_for
from tests.support import HOST, free_port


class _Addressed:
    def _take_address(self):
        self._port = free_port()
        self.point_at(self.servers[0])

    def point_at(self, server):
        """New connections lead to `server`. Open ones stay where they are."""
        self._master = server
        self.network.forward(server.address, self._port, server.own_port)


class AddressedPair(_Addressed, StandaloneRig):
    """A standalone master, and a spare server that can become its replica or take its place."""

    def _build(self):
        self._add(SYNC_AT_ONCE, opened=True)
        self._add(SYNC_AT_ONCE)
        self._take_address()
        self.settings = {"spring.data.redis.host": HOST, "spring.data.redis.port": self._port}

    def masters(self):
        return [self._master]

    @property
    def _spare(self):
        return next(server for server in self.servers if server is not self._master)

    def empty_spare(self):
        self._spare.client.replicaof("NO", "ONE")
        self._spare.client.flushall()
        return self._spare

    def replica_of(self, master):
        self._spare.client.replicaof(HOST, master.port)
        wait_for(self._spare.is_synced_replica)
        wait_for(lambda: master.client.info("replication")["slave0"]["state"] == "online")
        return self._spare

    def fail_over(self, replica):
        """By FAILOVER, which loses nothing."""
        self._master.client.execute_command("FAILOVER", "TO", HOST, replica.port)
        wait_for(replica.is_master)
        self.point_at(replica)

    def promote_in_haste(self, server):
        """The old master is not told."""
        server.client.replicaof("NO", "ONE")
        self.point_at(server)

    def switch_connections_to(self, server):
        """Open connections go there too, between a reply and a request. Heals the network."""
        old = self._master
        callers = {link.caller for link in list(self.network.links)} - {"test"}
        self.network.impair(HOLD, callers, names([old]), REQUESTS)
        for _ in range(3):
            time.sleep(0.03)
            old.client.ping()
        self.point_at(server)
        self.network.move_open_connections(self._port)
        self.network.heal()


class AddressedShard(_Addressed, OneShardRig):
    """A Cluster of one shard, whose only seed follows its master."""

    def _build(self):
        super()._build()
        self._take_address()
        self.settings = {"spring.data.redis.cluster.nodes": [f"{HOST}:{self._port}"]}

    def fail_over(self, replica, *how):
        super().fail_over(replica, *how)
        self.point_at(replica)

    def settle(self):
        super().settle()
        self.point_at(*self.masters())
