"""Bytes are dropped, cut short and delayed, on the way to Redis or to a broker."""

from tests.faults.kinds.catalogue import a_master, fault, pause, some
from tests.faults.network import CUT, DROP, REPLIES, REQUESTS
from tests.faults.rigs import names


def _impair(stage, random, effect, direction, most):
    brokers = some(random, stage.brokers)
    servers = [*some(random, stage.rig.servers), a_master(stage, random)]
    stage.network.impair(effect, names(brokers), names(servers), direction)
    pause(stage, random, most=most)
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


@fault(after_recovery=True)
def tunnel_closes_unheard(stage, random):
    """The broker sees its connections close. A library and a bare stream hear nothing."""
    client = random.choice(stage.clients)
    with stage.prober.bare_hold(client.address) as name:
        stage.tunnels.isolate(names([client.broker]))
        stage.tunnels.close_far_ends(client.broker.id)
        pause(stage, random, 0.05, 0.3)
        stage.prober.contend([name])
        pause(stage, random, 0.1, 1.1)
    stage.tunnels.heal(deliver=False)
