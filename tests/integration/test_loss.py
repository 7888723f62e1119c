"""Holds survive what they can, and a loss is announced and logged."""

import queue
import signal
import time

from tests.integration.claims import FOREVER, Unary, assert_busy, each_stream, semaphore
from tests.integration.holder import Holder
from tests.support import DOWN, Broker, Client, Proxy, eventually, pb, refused


@each_stream
def test_a_holder_is_told_when_its_key_is_deleted(claims, redis, broker, name, call):
    held = claims.take(broker, name, call)
    held.events.expect("renewed")
    redis.client.delete(name)
    events = [held.events.next()]
    while not events[-1].HasField("lost"):
        events.append(held.events.next())
    assert len(events) <= 2  # one renewal may have been on its way
    assert events[-1].lost.reason == pb.Lost.REASON_GONE
    assert not redis.client.exists(name)
    broker.wait_for_log("lost", name, "no longer")


def test_a_key_overwritten_by_other_code_is_lost_and_left_alone(claims, redis, broker, name):
    held = claims.take(broker, name)
    redis.client.set(name, "data")
    assert held.events.expect("lost").reason == pb.Lost.REASON_GONE
    assert not held.release()
    assert (redis.client.get(name), redis.client.ttl(name)) == ("data", -1)


@each_stream
def test_a_holder_cut_off_from_redis_is_told_before_anyone_else_is_granted(
    own, claims, redis, name, call
):
    proxy = own(Proxy(redis))
    isolated, connected = own(Broker(proxy, lease=4)), own(Broker(redis, lease=4))
    held = claims.take(isolated, name, call)
    waiter = claims.queue(connected, name)
    proxy.black_hole()
    assert held.events.expect("lost").reason == pb.Lost.REASON_UNREACHABLE
    assert held.events.arrived < waiter.granted().events.arrived
    isolated.wait_for_log("lost", name, "renewal")
    proxy.heal()
    isolated.wait_ready()
    assert [holder.fence for holder in isolated.inspect(name).holders] == [waiter.grant.fence]


def test_a_hold_survives_redis_stalling_for_half_a_lease(own, claims, redis, name):
    broker = own(Broker(redis, lease=6))
    held = claims.take(broker, name)
    held.events.expect("renewed")
    time.sleep(1.5)  # the stall then covers the next renewal
    redis.freeze()
    held.events.expect_nothing(3)
    redis.thaw()
    held.events.expect_nothing(2)
    assert_busy(broker, name)
    assert held.release()


def test_a_hold_survives_its_brokers_connections_being_cut(own, claims, redis, name):
    proxy = own(Proxy(redis))
    held = claims.take(own(Broker(proxy)), name)
    for _ in range(4):
        proxy.cut()
        held.events.expect("renewed")
    assert held.release()


def test_a_frozen_holders_lock_passes_on_and_it_learns_so_on_waking(own, claims, broker, name):
    holder = own(Holder(broker, name=name))
    holder.process.send_signal(signal.SIGSTOP)
    frozen = time.monotonic()
    assert claims.take(broker, name, wait_ms=FOREVER).events.arrived - frozen >= broker.lease
    holder.process.send_signal(signal.SIGCONT)
    assert holder.next() in ("lost", "UNAVAILABLE")


def test_a_grant_that_a_frozen_client_may_yet_read_outlasts_its_stream(own, claims, broker, name):
    first = broker.acquire(name, lease_ms=120_000)
    frozen = own(Holder(broker, queued=True, name=name, label="frozen", wait_ms=FOREVER))
    eventually(lambda: broker.inspect(name).waiters)
    behind = claims.queue(broker, name)
    frozen.process.send_signal(signal.SIGSTOP)
    time.sleep(broker.lease * 0.9)  # Its stream ends 1 to 1.5 leases after the freeze.
    broker.release(first.token)
    behind.granted()
    frozen.process.send_signal(signal.SIGCONT)
    # On a stalled machine it may have been dropped from the queue before its turn.
    assert frozen.valid_until() < behind.events.arrived


def test_a_frozen_brokers_locks_pass_on_and_it_renews_none_on_waking(claims, broker, other, name):
    held = claims.take(broker, name)
    broker.freeze()
    successor = claims.take(other, name, wait_ms=FOREVER)
    broker.thaw()
    while (event := held.events.next()).HasField("renewed"):
        assert held.events.arrived < successor.events.arrived
    assert event.HasField("lost")
    assert [holder.fence for holder in broker.inspect(name).holders] == [successor.grant.fence]


def test_all_permits_come_back_when_their_holders_are_killed(own, claims, broker, other, name):
    holders = [
        own(Holder(broker, name=name, lease_ms=120_000, **semaphore(4, permits)))
        for permits in (1, 2)
    ]
    claims.take(other, name, **semaphore(4))
    waiter = claims.queue(broker, name, **semaphore(4, 4))
    for holder in holders:
        holder.close()
    other.kill()
    waiter.granted()


def test_a_fixed_lease_outlives_its_broker(claims, broker, name):
    held = claims.take(broker, name, Unary)
    broker.restart()
    assert_busy(broker, name)
    assert held.release()


def test_forced_and_overlong_holds_are_logged_with_their_cause(claims, broker, name):
    claims.take(broker, f"{name}:evicted")
    claims.take(broker, f"{name}:hung", max_hold_ms=1000)
    broker.force_release(f"{name}:evicted")
    broker.wait_for_log("lost", f"{name}:evicted", "force")
    broker.wait_for_log("lost", f"{name}:hung", "max_hold")


def test_a_hold_left_at_shutdown_is_logged_as_lost(own, claims, redis, name):
    broker = own(Broker(redis, {"lockbroker.shutdown-grace": "100ms"}))
    held = claims.take(broker, name)
    broker.terminate()
    assert held.events.expect("lost").reason == pb.Lost.REASON_SHUTDOWN
    broker.wait_for_log("lost", name, "shut")


def test_names_and_reasons_cannot_forge_log_lines(claims, broker):
    forged = "x\nFORGED \x1b[2J {} %s"
    held = claims.take(broker, forged, label=forged)
    broker.force_release(forged, reason=forged)
    held.events.expect("lost")
    eventually(lambda: "lost" in broker.log)
    assert "FORGED" in broker.log
    assert "\nFORGED" not in broker.log
    assert "\x1b" not in broker.log


def test_a_watch_ends_rather_than_go_stale_when_redis_is_away(own, redis, broker, name):
    watch = own(broker.watch(name))
    watch.next()
    redis.kill()
    with refused("UNAVAILABLE"):
        while True:
            watch.next()


def test_an_unread_grant_outlasts_a_client_that_spoke_just_before_it_timed_out(own, redis, name):
    broker = own(Broker(redis))
    proxy = own(Proxy(broker))
    requests = queue.SimpleQueue()  # with no heartbeats, which would put off the broker's ping
    responses = own(Client(proxy.address)).stub.Session(iter(requests.get, None))
    requests.put(pb.SessionRequest(commands=[{"id": 1, "acquire": {"name": f"{name}:first"}}]))
    next(responses)
    proxy.black_hole(DOWN)
    time.sleep(broker.lease * 0.75)  # a ping has gone unanswered by now
    asked = time.monotonic()
    requests.put(pb.SessionRequest(commands=[{"id": 2, "acquire": {"name": name}}]))
    eventually(lambda: broker.inspect(name).holders)
    broker.acquire(name, wait_ms=20_000)
    requests.put(None)
    assert time.monotonic() >= asked + broker.lease
