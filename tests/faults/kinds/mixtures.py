"""What must come through any loss of data. Each of these draws one of the topology's losses."""

import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tests.faults.kinds.catalogue import LOSSES, fault, pause


def _lose_data(stage, random, meanwhile=None, kind=None):
    """`meanwhile` runs beside it, with a Random and an Event that is set at the healing."""
    kind = kind or random.choice(list(LOSSES[stage.topology]))
    stage.note(kind)
    healed = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        beside = meanwhile and pool.submit(meanwhile, Random(random.random()), healed)
        try:
            LOSSES[stage.topology][kind](stage, random)
        finally:
            healed.set()
        if beside:
            beside.result()


@fault(after_recovery=True)
def long_holds_outlive_broker(stage, random):
    """The broker that granted them exits at once, as a finished job's sidecar does."""
    prober = stage.prober
    with stage.visiting_broker(random.choice(stage.leases)) as granter:
        granter.wait_ready()
        holds = prober.take_long(granter, 12)
        holds[::2] = [prober.keep(hold, granter) for hold in holds[::2]]
        granter.stop()
    pause(stage, random, 0.3, 0.5)  # the others hear of them
    _lose_data(stage, random)
    prober.contend([hold.name for hold in holds])
    for hold in holds:
        prober.end(hold, random)


def _hand_over_long_leases(stage, random, kind=None):
    """Long leases are taken, and released through any broker, before and during the loss."""
    prober, released = stage.prober, []
    holds = prober.take_long(random.choice(stage.brokers), 16)

    def release_oldest(random):
        released.append(holds[0].name)
        prober.end(holds.pop(0), random)

    def turn_over(random, healed):
        while holds and not healed.wait(0.05 * stage.lease):
            holds.extend(prober.take_long(stage.spared, 1))
            release_oldest(random)

    pause(stage, random, 0.1, 0.3)
    for _ in holds[:4]:
        release_oldest(random)
    stage.spared = random.choice(stage.brokers)  # no other may hear of what it grants meanwhile
    _lose_data(stage, random, turn_over, kind)
    stage.spared = None
    prober.contend([hold.name for hold in holds])
    while holds:
        release_oldest(random)
    stage.violations += prober.find_unfree(released)


@fault(after_recovery=True)
def long_leases_released(stage, random):
    _hand_over_long_leases(stage, random)


@fault("sentinel", after_recovery=True)
def released_in_failover(stage, random):
    """The old master goes on confirming releases after its replica has been promoted."""
    _hand_over_long_leases(stage, random, "forced-failover")


@fault(after_recovery=True)
def brokers_join_and_leave(stage, random):
    """One broker leaves in the middle of a loss, and its client moves to one that joins then."""
    client = random.choice(stage.clients)

    def replace_broker(random, _):
        pause(stage, random, 0, 0.6)
        random.choice([client.broker.kill, client.broker.stop])()
        with stage.visiting_broker(random.choice(stage.leases)) as newcomer:
            stage.connect(client, newcomer)
            pause(stage, random, 0.3, 2)
            client.broker.start_with_lease(random.choice(stage.leases))
            stage.connect(client, client.broker)

    _lose_data(stage, random, replace_broker)
