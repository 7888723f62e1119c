"""The faults. Each is a function of the Stage and a Random, and has healed when it returns."""

import time

from tests.faults import workload
from tests.faults.network import CUT, DROP, REPLIES, REQUESTS
from tests.faults.rigs import RIGS, names, wait_for

FAULTS = {topology: {} for topology in RIGS}
_REPLICATED = ("sentinel", "cluster")


def fault(*topologies):
    """Registers it for these topologies, or for all."""

    def register(function):
        for topology in topologies or RIGS:
            FAULTS[topology][function.__name__.replace("_", "-")] = function
        return function

    return register


def _pause(stage, random, least=0.1, most=1.6):
    """Sleeps for so many leases: by default, sometimes enough for holds to lapse."""
    time.sleep(random.uniform(least, most) * stage.lease)


def _some(random, things):
    return random.sample(things, random.randint(1, len(things)))


def _a_master(stage, random):
    stage.rig.settle()
    return random.choice(stage.rig.masters())


def _freeze(process, stage, random, **leases):
    process.freeze()
    _pause(stage, random, **leases)
    process.thaw()


@fault()
def kill_client(stage, random):
    client = random.choice(stage.clients)
    client.kill()
    client.start()


@fault()
def freeze_client(stage, random):
    """Often for just long enough that its broker gives up on it."""
    _freeze(random.choice(stage.clients), stage, random, least=0.8, most=2)


@fault()
def kill_broker(stage, random):
    broker = random.choice(stage.brokers)
    broker.kill()
    _pause(stage, random, 0, 0.5)
    broker.start("listening")


@fault()
def freeze_broker(stage, random):
    _freeze(random.choice(stage.brokers), stage, random)


@fault()
def skew_clock(stage, random):
    """The skew stays until that broker's next."""
    random.choice(stage.brokers).skew(random.choice([-86_400, -600, -5, 5, 600, 86_400]))
    time.sleep(1)


@fault()
def kill_redis(stage, random):
    """It comes back with all but its last moment's data."""
    master = _a_master(stage, random)
    snapshot = master.snapshot()
    master.kill()
    _pause(stage, random, most=1.2)
    master.restart(snapshot)


@fault()
def freeze_redis(stage, random):
    _freeze(_a_master(stage, random), stage, random, most=2.5)


def _restart(stage, random, servers, snapshot=None):
    """Often a broker is cut off meanwhile, and so cannot restore its holds."""
    if random.random() < 0.5:
        stage.rig.isolate(random.choice(stage.brokers))
    for server in servers:
        server.restart(snapshot)
        _pause(stage, random, 0.05, 0.4)
    stage.network.heal(deliver=random.random() < 0.5)


@fault()
def restart_empty(stage, random):
    _restart(stage, random, [_a_master(stage, random)] * random.choice([1, 1, 2]))


@fault()
def restart_stale(stage, random):
    master = _a_master(stage, random)
    snapshot = master.snapshot()
    _pause(stage, random, 0.2, 0.8)
    _restart(stage, random, [master], snapshot)


@fault("redlock")
def nodes_forget(stage, random):
    _restart(stage, random, random.sample(stage.rig.servers, random.randint(2, 3)))


@fault()
def script_flush(stage, random):
    for server in stage.rig.servers:
        server.client.script_flush()
    _pause(stage, random, 0.05, 0.1)


def _impair(stage, random, effect, direction, most):
    brokers, servers = _some(random, stage.brokers), _some(random, stage.rig.servers)
    if stage.rig.topology in _REPLICATED:
        servers.append(_a_master(stage, random))
    stage.network.impair(effect, names(brokers), names(servers), direction)
    _pause(stage, random, most=most)
    stage.network.heal()


@fault()
def drop_replies(stage, random):
    _impair(stage, random, DROP, REPLIES, most=1.3)


@fault()
def cut_replies(stage, random):
    _impair(stage, random, CUT, REPLIES, most=0.5)


@fault()
def delay_traffic(stage, random):
    """Replies come late; or requests do, perhaps after their broker has given them up."""
    delay = random.uniform(0.02, 1.1) * stage.lease
    _impair(stage, random, delay, random.choice([REPLIES, REPLIES, REQUESTS]), most=1.2)


@fault(*_REPLICATED)
def lagging_failover(stage, random):
    master = _a_master(stage, random)
    replica = stage.rig.replica_of(master)
    stage.network.impair(DROP, names([replica]), names([master]), REPLIES)
    _pause(stage, random, 0.2, 0.6)
    master.kill()
    stage.network.heal()
    wait_for(replica.is_master)
    master.restart()


@fault(*_REPLICATED)
def split_brain(stage, random):
    """The old master keeps a broker, and a Sentinel, while the rest go on with its replica."""
    master = _a_master(stage, random)
    replica = stage.rig.replica_of(master)
    stage.rig.isolate(master, random.choice(stage.brokers), *stage.rig.sentinels[:1])
    if stage.rig.topology == "cluster" and random.random() < 0.5:
        stage.rig.fail_over(replica, "TAKEOVER")  # before the old master knows that it is alone
    wait_for(replica.is_master)
    _pause(stage, random, 1.3, 2)
    stage.network.heal(deliver=random.random() < 0.5)


@fault(*_REPLICATED)
def forced_failover(stage, random):
    """The master is alive, and may get its role straight back."""
    master = _a_master(stage, random)
    ways = [[], ["FORCE"], ["TAKEOVER"]] if stage.rig.topology == "cluster" else [[]]
    for server in [stage.rig.replica_of(master), master][: random.choice([1, 1, 2])]:
        stage.rig.settle()
        stage.rig.fail_over(server, *random.choice(ways))


@fault("cluster")
def reshard(stage, random):
    source = _a_master(stage, random)
    target = random.choice([master for master in stage.rig.masters() if master is not source])
    slots = stage.rig.slots_of(source, workload.brief_names(True) + workload.LONG + workload.FIXED)
    moved = random.sample(slots, min(len(slots), 6))
    stage.rig.move_slots(moved, source, target, pause=random.uniform(0, 0.1))
