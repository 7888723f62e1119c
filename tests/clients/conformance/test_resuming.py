"""Holds and waits outlive their stream, and their broker."""

import signal
import time

import pytest

from tests.clients.conformance.steps import (
    LONG_LEASE_MS,
    TOKEN,
    take,
    wait_for_waiters,
    wait_until_gone,
)
from tests.clients.driver import Driver
from tests.support import DOWN, Broker, Proxy, eventually


@pytest.fixture(scope="module")
def lease():
    """The default, which leaves a restart time enough. Nothing here waits for it to pass."""
    return 10


def wait_until_resumed(broker, count):
    eventually(lambda: broker.status().holds == count)


def fences(broker, *names):
    return [holder.fence for name in names for holder in broker.inspect(name).holders]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
def test_a_restart_loses_nothing(driver, broker, rival, redis, name, how):
    names = [f"{name}:{word}" for word in ("alone", "first", "second", "read", "permit")]
    holds = [
        driver.lock(names[0]),
        driver.lock(*names[1:3]),
        driver.lock(names[3], mode="shared"),
        driver.lock(names[4], mode="semaphore", capacity=2, lease=LONG_LEASE_MS),
    ]
    granted = [int(fence) for hold in holds for fence in hold.expect("granted")]
    waiter = driver.lock(names[0])
    wait_for_waiters(rival, names[0], 1)
    count = broker.status().holds

    broker.process.send_signal(how)
    broker.wait()
    assert all(hold.is_valid() for hold in holds)
    broker.start()

    wait_until_resumed(broker, count)
    assert fences(rival, *names) == granted
    assert waiter.is_quiet
    for hold in holds:
        assert hold.is_valid()
        hold.unlock()
    assert waiter.granted() > granted[0]
    waiter.unlock()
    wait_until_gone(redis, *names)


def test_what_is_asked_during_a_restart_is_done_after_it(driver, broker, redis, name):
    hold = driver.held(name, lease=LONG_LEASE_MS)
    loader = driver.send("load", f"{name}:value")
    loader.expect("loading")
    broker.kill()
    hold.send("unlock")
    loader.send("return", "loaded")
    newcomer = driver.lock(f"{name}:new")
    broker.start()

    hold.expect("unlocked", "held")
    wait_until_gone(redis, name)
    loader.expect("value", "loaded")
    eventually(lambda: redis.client.get(f"{name}:value") == "loaded")
    newcomer.granted()
    newcomer.unlock()


def test_a_hold_that_ended_meanwhile_is_not_revived(driver, broker, rival, name):
    hold = driver.held(name, lease=LONG_LEASE_MS)
    broker.kill()
    rival.force_release(name)
    broker.start()
    hold.expect("lost")
    assert not rival.inspect(name).holders
    hold.send("unlock").expect("unlocked", "lost")


def test_waiters_keep_their_places_when_their_broker_is_killed(
    proxied, proxy, broker, rival, own, name
):
    blocker = take(rival, name)
    waiters = []
    for place in (1, 2, 3):
        waiters.append(proxied.lock(name, label=f"waiter-{place}"))
        wait_for_waiters(rival, name, place)
    last = own(rival.hold(name, wait_ms=-1, label="last"))
    wait_for_waiters(rival, name, 4)

    proxy.target = rival
    broker.kill()
    eventually(lambda: rival.status().waiters == 4)
    labels = [waiter.label for waiter in rival.inspect(name).waiters]
    assert labels == ["waiter-1", "waiter-2", "waiter-3", "last"]
    rival.release(blocker.token)
    for waiter in waiters:
        waiter.granted()
        waiter.unlock()
    rival.release(last.expect("granted").token)


def test_a_wait_ends_on_time_however_often_it_is_sent_again(proxied, proxy, rival, name):
    take(rival, name)
    started = time.monotonic()
    waiter = proxied.lock(name, wait=900)
    eventually(lambda: not waiter.is_quiet or proxy.cut() < 0, interval=0.3)
    assert waiter.expect("error")[0] in ("busy", "unavailable")
    assert time.monotonic() - started >= 0.89


def test_a_grant_and_a_release_whose_answers_were_lost(proxied, proxy, rival, redis, name):
    blocker = take(rival, name)
    hold = proxied.lock(name, lease=LONG_LEASE_MS)
    wait_for_waiters(rival, name, 1)
    proxy.drop(DOWN)
    rival.release(blocker.token)
    unread = eventually(lambda: fences(rival, name))
    proxy.heal()
    proxy.cut()
    assert [hold.granted()] == unread

    proxy.drop(DOWN)
    hold.send("unlock")
    wait_until_gone(redis, name)
    proxy.heal()
    proxy.cut()
    hold.expect("unlocked", "held")


@pytest.mark.parametrize("how", ["cancelled", "out of time"])
def test_a_wait_that_ends_during_a_break_leaves_no_unread_grant(proxied, proxy, redis, name, how):
    proxy.drop(DOWN)
    waiter = proxied.lock(name, lease=LONG_LEASE_MS, **({} if how == "cancelled" else {"wait": 0}))
    eventually(lambda: redis.client.exists(name))
    proxy.refuse()
    if how == "cancelled":
        waiter.send("cancel").expect("error", "cancelled")
    else:
        waiter.expect("error", "unavailable")
    proxy.heal()
    wait_until_gone(redis, name)


def test_a_rolling_restart_behind_one_address(client, own, redis, rival, lease, name):
    """Beyond loopback a stopping broker sends its clients on, and does not wait for them."""
    admin = f"{TOKEN}-to-see-status"
    settings = {
        "lockbroker.auth.token": TOKEN,
        "lockbroker.auth.admin-token": admin,
        "lockbroker.shutdown-grace": "120s",
    }
    old, new = (
        own(Broker(redis, settings, lease=lease, host="0.0.0.0", token=admin)) for _ in range(2)
    )
    balancer = own(Proxy(old))
    driver = own(Driver(client, balancer.address, token=TOKEN))
    leader = driver.send("campaign", name, "first")
    term = leader.granted()
    follower = driver.send("campaign", name, "second")
    wait_for_waiters(rival, name, 1)

    for _ in range(2):
        balancer.target = new
        old.terminate()
        assert old.wait() == 0
        wait_until_resumed(new, 1)
        assert fences(rival, name) == [term]
        assert leader.is_valid()
        old.start()
        old, new = new, old

    assert follower.is_quiet
    leader.unlock()
    assert follower.granted() > term


def test_leaders_last_and_are_observed_through_a_restart(client, own, redis, lease, name):
    broker = own(Broker(redis, lease=lease, unix=True))
    driver = own(Driver(client, broker.address))
    observer = driver.send("observe", name)
    observer.expect("leader", "-")

    def observed(label):
        while observer.expect("leader") != [label]:
            pass

    alice = driver.send("campaign", name, "alice")
    term = alice.granted()
    observed("alice")
    bob = driver.send("campaign", name, "bob")
    wait_for_waiters(broker, name, 1)

    broker.restart()
    wait_until_resumed(broker, 1)
    alice.unlock()
    assert bob.granted() > term
    observed("bob")
