"""Queues under long waits, dead brokers, lost wake-ups and crowds."""

from tests.integration.claims import (
    FOREVER,
    LONG_LEASE_MS,
    SHARED,
    Hold,
    InSession,
    Unary,
    keys_with,
    labels,
)
from tests.support import Broker, Proxy, eventually, pb


def test_a_long_wait_keeps_its_place_and_ends_in_a_full_lease(claims, broker, other, name):
    held = claims.take(broker, name)
    places = [(other, Unary), (broker, Hold), (other, InSession), (broker, Unary), (other, Hold)]
    waiters = [claims.queue(through, name, call, lease_ms=2000) for through, call in places]
    order = labels(broker.inspect(name).waiters)
    waiters[0].events.expect_nothing(12)
    assert labels(broker.inspect(name).waiters) == order
    for waiter in waiters:
        assert held.release()
        held = waiter.granted()
        assert held.grant.valid_ms > 1000
        assert held.grant.waited_ms >= 12_000


def test_a_dead_brokers_waiters_cost_one_short_delay(own, claims, broker, other, name):
    held = claims.take(broker, name)
    doomed = own(other.session())
    for _ in range(50):
        doomed.acquire(name, wait_ms=FOREVER, lease_ms=LONG_LEASE_MS)
    eventually(lambda: broker.inspect(name).waiter_count == 50)
    live = claims.queue(broker, name)
    other.kill()
    held.release()
    live.events.expect("granted", timeout=12)
    assert broker.inspect(name).waiter_count == 0


def test_a_queue_of_dead_waiters_leaves_no_key(claims, redis, broker, other, name):
    held = claims.take(broker, name, Unary)
    claims.queue(other, name, lease_ms=LONG_LEASE_MS)
    other.kill()
    held.release()
    eventually(lambda: not keys_with(redis, name))


def test_a_stalled_brokers_waiter_is_served_once_it_recovers(claims, broker, other, name):
    held = claims.take(broker, name)
    stalled, live = claims.queue(other, name), claims.queue(broker, name)
    other.freeze()
    held.release()
    live.granted()
    other.thaw()
    stalled.events.expect_nothing(0.3)
    live.release()
    assert stalled.granted().grant.fence > live.grant.fence


def test_a_waiter_is_served_though_its_wake_up_is_lost(own, claims, redis, name):
    proxy = own(Proxy(redis))
    broker, distant = own(Broker(redis, lease=60)), own(Broker(proxy, lease=60))
    held = claims.take(broker, name, Unary)
    waiter = claims.queue(distant, name)
    distant.freeze()  # so that it cannot subscribe again before the release
    assert proxy.cut(having_sent=b"SUBSCRIBE")
    held.release()
    distant.thaw()
    waiter.events.expect("granted", timeout=5)


def test_waiting_on_ten_thousand_names_takes_no_more_connections(own, redis, name):
    settings = {"spring.data.redis.lettuce.pool.max-active": 4}
    holding, waiting = (own(Broker(redis, settings, lease=60)) for _ in range(2))
    names = [f"{name}:{n}" for n in range(10_000)]
    holder, waiter = own(holding.session()), own(waiting.session())
    with holder.batch():
        holds = [holder.acquire(lock) for lock in names]
    for held in holds:
        held.expect("granted")
    with waiter.batch():
        waits = [waiter.acquire(lock, wait_ms=FOREVER) for lock in names]
    eventually(lambda: waiting.inspect(names[-1]).waiter_count == 1)
    assert waiting.status().waiters == len(names)
    assert redis.client.info("clients")["connected_clients"] <= 2 * 4 + 1
    holder.close()
    for wait in waits:
        wait.expect("granted")
    waiter.close()
    eventually(lambda: len([key for key in redis.client.keys("*") if "{board}" not in key]) <= 2)


def test_a_crowded_lock_is_shown_in_part_and_counted_in_full(own, claims, redis, name):
    broker = own(Broker(redis, lease=60))
    session = own(broker.session())
    label = "x" * 1000
    with session.batch():
        readers = [session.acquire(name, label=label, **SHARED) for _ in range(5000)]
    for reader in readers:
        reader.expect("granted")
    writer = claims.ask(broker, name, wait_ms=FOREVER)
    state = eventually(lambda: (state := broker.inspect(name)).waiter_count and state)
    assert len(state.waiters) == 1
    assert 0 < len(state.holders) < state.holder_count == 5000
    assert broker.force_release(name).holders
    writer.granted()
    for reader in readers:
        reader.expect("lost")


def test_watchers_of_one_lock_share_their_looks_at_it(own, claims, redis, name):
    broker = own(Broker(redis, lease=60))
    claims.take(broker, name)
    candidates = own(broker.session())
    with candidates.batch():
        for _ in range(200):
            candidates.acquire(name, wait_ms=FOREVER, label="x" * 100)
    eventually(lambda: broker.inspect(name).waiter_count == 200)
    watches = [broker.stub.Watch(pb.InspectRequest(name=name)) for _ in range(200)]
    (leader,) = {next(watch).holders[0].fence for watch in watches}
    before = redis.client.info("stats")["total_net_output_bytes"]
    broker.force_release(name)
    for watch in watches:
        while [holder.fence for holder in next(watch).holders] in ([], [leader]):
            pass
        watch.cancel()
    one_look = 200 * 150
    assert redis.client.info("stats")["total_net_output_bytes"] - before < 50 * one_look
