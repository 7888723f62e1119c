"""Which faults apply to which topology, and the draws that they share."""

import contextlib
import time

from tests.faults.stage import TOPOLOGIES

FAULTS = {topology: {} for topology in TOPOLOGIES}
LOSSES = {topology: {} for topology in TOPOLOGIES}  # those after which Redis may have forgotten
AFTER_RECOVERY = set()  # those that never strike while the last one is still felt


def fault(*topologies, loses_data=False, after_recovery=False):
    """Registers it for these topologies, or for all."""

    def register(function):
        kind = function.__name__.replace("_", "-")
        for topology in topologies or TOPOLOGIES:
            FAULTS[topology][kind] = function
            if loses_data:
                LOSSES[topology][kind] = function
        if after_recovery:
            AFTER_RECOVERY.add(kind)
        return function

    return register


def pause(stage, random, least=0.1, most=1.6):
    """Sleeps for so many leases: by default, sometimes enough for holds to lapse."""
    time.sleep(random.uniform(least, most) * stage.lease)


def some(random, things):
    return random.sample(things, random.randint(1, len(things)))


def a_master(stage, random):
    stage.rig.settle()
    return random.choice(stage.rig.masters())


def a_broker_to_cut_off(stage, random):
    return random.choice([broker for broker in stage.brokers if broker is not stage.spared])


@contextlib.contextmanager
def perhaps_a_broker_cut_off(stage, random):
    """It cannot restore its holds meanwhile, and may stay away for the whole quiet period."""
    if cut_off := random.random() < 0.5:
        stage.rig.isolate(a_broker_to_cut_off(stage, random))
    yield
    if cut_off and random.random() < 0.5:
        pause(stage, random, 0.8, 1.5)
    heal(stage, random)


def heal(stage, random):
    stage.network.heal(deliver=random.random() < 0.5)
