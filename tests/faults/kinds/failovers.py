"""Locks pass to another master: by a failover, a change of address, or a move of their slots."""

from tests.faults import workload
from tests.faults.kinds.catalogue import (
    a_broker_to_cut_off,
    a_master,
    fault,
    heal,
    pause,
    perhaps_a_broker_cut_off,
)
from tests.faults.network import DROP, HOLD, REPLIES
from tests.faults.rigs import names, wait_for


def _master_and_replica(stage, random):
    master = a_master(stage, random)
    return master, stage.rig.replica_of(master)


def _lag(stage, random, master, replica):
    """Until the network heals, the replica misses all that is written."""
    stage.network.impair(DROP, names([replica]), names([master]), REPLIES)
    pause(stage, random, 0.2, 0.6)


@fault("sentinel", "cluster", loses_data=True)
def lagging_failover(stage, random):
    master, replica = _master_and_replica(stage, random)
    _lag(stage, random, master, replica)
    master.kill()
    stage.network.heal()
    wait_for(replica.is_master)
    master.restart()


@fault("sentinel", "cluster", loses_data=True)
def split_brain(stage, random):
    """The old master keeps a broker, and a Sentinel, while the rest go on with its replica."""
    master, replica = _master_and_replica(stage, random)
    stage.rig.isolate(master, a_broker_to_cut_off(stage, random), *stage.rig.sentinels[:1])
    if stage.topology == "cluster" and random.random() < 0.5:
        stage.rig.fail_over(replica, "TAKEOVER")  # before the old master knows that it is alone
    wait_for(replica.is_master)
    pause(stage, random, 1.3, 2)
    heal(stage, random)


@fault("sentinel", "cluster", "one-shard", loses_data=True)
def forced_failover(stage, random):
    """The master is alive, and may get its role back once all have settled."""
    master, replica = _master_and_replica(stage, random)
    ways = [[]] if stage.topology == "sentinel" else [["FORCE"], ["TAKEOVER"]]
    for server in [replica, master][: random.choice([1, 1, 2])]:
        stage.rig.settle()
        stage.rig.fail_over(server, *random.choice(ways))


@fault("standalone", "cluster", "one-shard", loses_data=True)
def coordinated_failover(stage, random):
    """It loses nothing, so brokers may cut the quiet period short."""
    _, replica = _master_and_replica(stage, random)
    with perhaps_a_broker_cut_off(stage, random):
        stage.rig.fail_over(replica)
        pause(stage, random, 0.3, 1)


@fault("standalone", "sentinel", "cluster", "one-shard", loses_data=True)
def failover_and_straight_back(stage, random):
    master, replica = _master_and_replica(stage, random)
    for server in (replica, master):
        stage.rig.promote_in_haste(server)
        pause(stage, random, 0, random.choice([0.1, 1.8]) if server is replica else 0.1)


@fault("standalone", "one-shard", loses_data=True)
def deposed_master_lives(stage, random):
    """The address leads to the promoted replica, while old connections stay up."""
    master, replica = _master_and_replica(stage, random)
    stage.rig.cut_between(master, replica)
    pause(stage, random, 0.1, 0.5)
    stage.rig.promote_in_haste(replica)
    _serve_a_newcomer(stage, random, replica)


@fault("standalone", loses_data=True)
def address_moves_to_empty(stage, random):
    """The empty Redis has been up for longer than any lease. The old one may stay alive."""
    master, spare = a_master(stage, random), stage.rig.empty_spare()
    wait_for(lambda: spare.client.info()["uptime_in_seconds"] > max(stage.leases) + 1)
    stage.rig.point_at(spare)
    if random.random() < 0.5:
        master.restart()
    _serve_a_newcomer(stage, random, spare)


def _serve_a_newcomer(stage, random, master):
    """One client moves to a new broker, which knows only `master`. An old one may not reach it."""
    if random.random() < 0.5:
        behind = a_broker_to_cut_off(stage, random)
        stage.network.impair(HOLD, names([behind]), names([master]), REPLIES)
    with stage.visiting_broker(random.choice(stage.leases)) as newcomer:
        client = random.choice(stage.clients)
        stage.connect(client, newcomer, at_once=True)
        pause(stage, random, 1.5, 2)
        stage.connect(client, client.broker)
    stage.network.heal(deliver=False)


@fault("standalone", loses_data=True)
def proxy_hides_failover(stage, random):
    """A proxy moves its open connections to a replica that has lagged."""
    master, replica = _master_and_replica(stage, random)
    _lag(stage, random, master, replica)
    replica.client.replicaof("NO", "ONE")
    stage.rig.switch_connections_to(replica)
    pause(stage, random, 0.1, 0.5)


def _slots_to_move(stage, random, names):
    source = a_master(stage, random)
    target = random.choice([master for master in stage.rig.masters() if master is not source])
    slots = stage.rig.slots_of(source, names)
    return random.sample(slots, min(len(slots), 6)), source, target


@fault("cluster", loses_data=True)
def reshard(stage, random):
    used = workload.brief_names(True) + workload.LONG + workload.FIXED
    stage.rig.move_slots(*_slots_to_move(stage, random, used), pause=random.uniform(0, 0.1))


@fault("cluster", loses_data=True)
def force_slots_over(stage, random):
    """Their keys stay behind, and the old master deletes them."""
    slots, _, target = _slots_to_move(stage, random, workload.LONG + workload.FIXED)
    with perhaps_a_broker_cut_off(stage, random):
        stage.rig.force_slots(slots, target)
        pause(stage, random, 0.1, 1)
