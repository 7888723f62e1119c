"""A long hold or a keep stays on a majority of a Redlock's nodes, whichever of them fail."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.claims import assert_busy
from tests.integration.losses import HOUR_MS, await_mirroring, quiet_periods
from tests.integration.slow_links import LEASE, end_of_quiet_period
from tests.support import Broker, Proxy, RedlockRig, eventually, refused

pytestmark = pytest.mark.slow

KEEP_MS = HOUR_MS // 6


@pytest.fixture
def rig(own):
    return own(RedlockRig())


def behind_proxies(own, rig, lease=LEASE):
    """Returns a broker, and its way to each node."""
    ways = [own(Proxy(server)) for server in rig.servers]
    nodes = {"lockbroker.redlock.nodes": [f"redis://{way.address}" for way in ways]}
    return own(Broker(rig, nodes, lease=lease)), ways


def start_newcomer(own, rig, closed_nodes):
    newcomer = own(Broker(rig, lease=LEASE, wait="listening"))
    eventually(lambda: quiet_periods(newcomer) >= closed_nodes)
    return newcomer


def await_opening(servers):
    eventually(lambda: all(end_of_quiet_period(each) + 0.5 < time.time() for each in servers))


def assert_kept(broker, rig, name):
    await_opening(rig.servers)
    eventually(lambda: sum(0 < each.client.pttl(name) <= KEEP_MS for each in rig.servers) >= 2)
    assert_busy(broker, name, wait_ms=1000)


@pytest.mark.parametrize("flushed", [2, 3])
def test_a_keep_that_comes_before_the_restores_is_made(own, rig, name, flushed):
    granter, ways = behind_proxies(own, rig)
    grant = granter.acquire(name, lease_ms=HOUR_MS)
    eventually(lambda: all(server.client.exists(name) for server in rig.servers))
    await_mirroring(rig.servers)
    for way in ways:
        way.refuse()
    for server in rig.servers[:flushed]:
        server.client.flushall()
    newcomer = start_newcomer(own, rig, flushed)
    if flushed == 2:
        assert newcomer.release(grant.token, keep_ms=KEEP_MS).was_held
    else:
        with refused("UNAVAILABLE", "keeps trying"):
            newcomer.release(grant.token, keep_ms=KEEP_MS)
    for way in ways:
        way.heal()
    assert_kept(granter, rig, name)


@pytest.mark.parametrize("through", ["its granter", "another broker", "both in turn"])
def test_a_keep_outlives_two_nodes_that_restart_during_the_release(own, rig, name, through):
    keeper, ways = behind_proxies(own, rig, 2 * LEASE)
    other = own(Broker(rig, lease=2 * LEASE))
    grant = (other if through == "another broker" else keeper).acquire(name, lease_ms=HOUR_MS)
    await_mirroring(rig.servers)
    survivor, *others = rig.servers
    for way, server in zip(ways[1:], others, strict=True):
        way.refuse()
        server.kill()
    release = own(ThreadPoolExecutor()).submit(keeper.release, grant.token, keep_ms=KEEP_MS)
    eventually(lambda: survivor.client.pttl(name) <= KEEP_MS)
    if through == "both in turn":
        await_mirroring([survivor])
        keeper.kill()
    for server in others:
        server.restart()
    for way in ways[1:]:
        way.heal()
        way.delay(0.02)  # so that the survivor answers first
    if through == "both in turn":
        other.release(grant.token, keep_ms=KEEP_MS)
    else:
        assert release.result().was_held
    assert_kept(other, rig, name)


@pytest.mark.parametrize("hold", ["long and its own", "short and another's"])
def test_a_keep_spreads_when_one_node_missed_the_acquire_and_one_the_release(own, rig, name, hold):
    is_own = hold == "long and its own"
    granter, ways = behind_proxies(own, rig, LEASE if is_own else 2 * LEASE)
    keeper, (_, second, _) = (granter, ways) if is_own else behind_proxies(own, rig, 2 * LEASE)
    ways[2].refuse()
    grant = granter.acquire(name, lease_ms=2 * LEASE * 1000)
    ways[2].heal()
    time.sleep(1)
    second.refuse()
    assert keeper.release(grant.token, keep_ms=KEEP_MS).was_held
    eventually(lambda: not rig.servers[1].client.exists(name))
    second.heal()
    assert_kept(keeper, rig, name)


def test_a_keep_spreads_to_a_node_that_has_just_restarted(own, rig, name):
    granter, ways = behind_proxies(own, rig)
    _, restarted, down = rig.servers
    grant = granter.acquire(name, lease_ms=HOUR_MS)
    await_mirroring(rig.servers)
    ways[1].refuse()
    down.kill()
    restarted.restart()
    keeper = start_newcomer(own, rig, 1)
    assert keeper.release(grant.token, keep_ms=KEEP_MS).was_held
    await_mirroring(rig.servers[:2])
    ways[1].heal()
    keeper.kill()
    down.restart()
    assert_kept(granter, rig, name)


def test_a_reentry_whose_first_vote_failed_is_restored(own, rig, name):
    broker, ways = behind_proxies(own, rig)
    terms = {"lease_ms": HOUR_MS, "reentry_key": "me", "wait_ms": 30_000}
    outer = broker.acquire(name, **terms)
    await_mirroring(rig.servers)
    for way in ways[1:]:
        way.refuse()
    inner = own(ThreadPoolExecutor()).submit(broker.acquire, name, **terms)
    time.sleep(0.6)
    for way in ways:
        way.heal()
    assert inner.result().fence == outer.fence
    assert broker.release(outer.token).was_held
    await_mirroring(rig.servers)
    for server in rig.servers[1:]:
        server.restart()
        await_opening([server])
    assert_busy(broker, name, wait_ms=1000)
