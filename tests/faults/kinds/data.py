"""A master forgets: by a restart, a flush, a step of its clock or eviction."""

import contextlib
import time

import redis

from tests.faults.kinds.catalogue import a_master, fault, pause, perhaps_a_broker_cut_off, some

_VOLATILE = ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"]
_ALLKEYS = ["allkeys-lru", "allkeys-lfu", "allkeys-random"]
_CACHED_VALUE = "x" * 10_000


@fault(loses_data=True)
def kill_redis(stage, random):
    """It comes back with all but its last moment's data."""
    master = a_master(stage, random)
    snapshot = master.snapshot()
    master.kill()
    pause(stage, random, most=1.2)
    master.restart(snapshot)


def _forget(stage, random, servers, how):
    with perhaps_a_broker_cut_off(stage, random):
        for server in servers:
            how(server)
            pause(stage, random, 0.05, 0.4)


@fault(loses_data=True)
def restart_empty(stage, random):
    servers = [a_master(stage, random)] * random.choice([1, 1, 2])
    _forget(stage, random, servers, lambda server: server.restart())


@fault(loses_data=True)
def restart_stale(stage, random):
    master = a_master(stage, random)
    snapshot = master.snapshot()
    pause(stage, random, 0.2, 0.8)
    _forget(stage, random, [master], lambda server: server.restart(snapshot))


@fault(loses_data=True)
def flush(stage, random):
    stage.rig.settle()
    servers = some(random, stage.rig.masters()) * random.choice([1, 1, 2])
    _forget(stage, random, servers, lambda server: server.client.flushall())


@fault("redlock", loses_data=True)
def nodes_forget(stage, random):
    servers = random.sample(stage.rig.servers, random.randint(2, 3))
    _forget(stage, random, servers, lambda server: server.restart())


@fault("redlock", loses_data=True)
def node_misses_acquires(stage, random):
    """One node is away for a while, and soon after it is back another fails."""
    away, failing = random.sample(stage.rig.servers, 2)
    stage.rig.isolate(away)
    pause(stage, random, 0.5, 1.2)
    stage.network.heal(deliver=False)
    pause(stage, random, 0.1, 0.8)
    failing.kill()
    pause(stage, random, 0.5, 1.2)
    failing.restart()


@fault()
def script_flush(stage, random):
    for server in stage.rig.servers:
        server.client.script_flush()
    pause(stage, random, 0.05, 0.1)


@fault(loses_data=True)
def step_redis_clock(stage, random):
    """One way, and later back. Cluster's own timers do not get over a long step."""
    stage.rig.settle()
    servers = some(random, stage.rig.masters())
    sizes = [1, 3, 15] if stage.rig.topology == "cluster" else [1, 3, 15, 7200]
    step = random.choice(sizes) * random.choice([-1, 1])
    with perhaps_a_broker_cut_off(stage, random):
        for offset, most in ((step, 2.2), (0, 0.6)):
            for server in servers:
                server.skew(offset)
            pause(stage, random, 0.4, most)


def _evict(stage, random, policies):
    """Keeps the masters full of an application's cached values, under each policy in turn."""
    stage.rig.settle()
    masters = {master: stage.rig.tag_on(master) for master in stage.rig.masters()}
    cached = {master: [] for master in masters}

    def cache_more(count):
        for master, keys in cached.items():
            with contextlib.suppress(redis.OutOfMemoryError):
                for _ in range(count):
                    keys.append(f"{masters[master]}cached:{len(keys)}")
                    master.client.set(keys[-1], _CACHED_VALUE, ex=7200)

    cache_more(100)
    with perhaps_a_broker_cut_off(stage, random):
        for policy in policies:
            for master in masters:
                limit = 0 if policy == "noeviction" else master.client.info("memory")["used_memory"]
                master.client.config_set("maxmemory-policy", policy, "maxmemory", limit)
            until = time.monotonic() + random.uniform(1.5, 3) * stage.lease / len(policies)
            while time.monotonic() < until:
                cache_more(3)
                time.sleep(0.03)
    for master, keys in cached.items():
        master.client.config_set("maxmemory-policy", "noeviction", "maxmemory", 0)
        master.client.delete(*keys)


@fault(loses_data=True)
def evict_volatile(stage, random):
    _evict(stage, random, [random.choice(_VOLATILE)])


@fault(loses_data=True)
def evict_allkeys(stage, random):
    _evict(stage, random, [random.choice(_ALLKEYS)])


@fault(loses_data=True)
def change_eviction(stage, random):
    kinds = [_VOLATILE, _ALLKEYS, ["noeviction"]]
    _evict(stage, random, [random.choice(random.choice(kinds)) for _ in range(6)])
