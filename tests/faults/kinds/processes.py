"""Clients, brokers and Redis are killed, stopped and frozen."""

import time

from tests.faults.kinds.catalogue import a_master, fault, pause


def _freeze(process, stage, random, **leases):
    process.freeze()
    pause(stage, random, **leases)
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
    """It may come back with another lease."""
    broker = random.choice(stage.brokers)
    broker.kill()
    pause(stage, random, 0, 0.5)
    broker.start_with_lease(random.choice(stage.leases))


def _restart_quickly(stage, random, stop):
    """The time away is to its lease as at most 2 s is to the default one."""
    client = random.choice(stage.clients)
    with stage.counting_lost_holds(client):
        stop(client.broker)
        time.sleep(random.uniform(0, 0.2) * client.broker.lease)
        client.broker.start("listening")


@fault(after_recovery=True)
def sigkill_and_restart(stage, random):
    _restart_quickly(stage, random, lambda broker: broker.kill())


@fault(after_recovery=True)
def sigterm_and_restart(stage, random):
    _restart_quickly(stage, random, lambda broker: broker.stop())


@fault(after_recovery=True)
def rolling_restart(stage, random):
    """Two shared brokers behind one address take each other's place, and then hand back."""
    client = random.choice(stage.clients)
    with (
        stage.visiting_broker(client.broker.lease, shared=True) as first,
        stage.visiting_broker(client.broker.lease, shared=True) as second,
    ):
        for broker in (first, second):
            broker.wait_ready()
        with stage.counting_lost_holds(client):
            stage.connect(client, first, at_once=True)
            for old, new in ((first, second), (second, first), (first, client.broker)):
                pause(stage, random, 0.2, 0.5)
                stage.connect(client, new)
                old.stop()
                old.start()


@fault()
def freeze_broker(stage, random):
    _freeze(random.choice(stage.brokers), stage, random)


@fault()
def skew_clock(stage, random):
    """The skew stays until that broker's next."""
    random.choice(stage.brokers).skew(random.choice([-86_400, -600, -5, 5, 600, 86_400]))
    time.sleep(1)


@fault()
def freeze_redis(stage, random):
    _freeze(a_master(stage, random), stage, random, most=2.5)
