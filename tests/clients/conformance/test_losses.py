"""How a hold is lost, what the client says of it, and what becomes of the lock."""

import re

import pytest

from tests.clients.conformance.steps import (
    LEASE,
    LONG_LEASE_MS,
    take,
    wait_for_waiters,
    wait_until_gone,
)
from tests.clients.driver import Driver
from tests.support import Proxy, eventually, refused, throughout


def test_a_forced_release_is_reported_and_logged_once(driver, rival, name):
    hold = driver.held(f"{name}:forced")
    rival.force_release(f"{name}:forced")
    assert "force" in " ".join(hold.expect("lost"))
    assert not hold.is_valid()
    successor = take(rival, f"{name}:forced")
    hold.send("unlock").expect("unlocked", "lost")
    driver.held(f"{name}:later").unlock()
    assert rival.release(successor.token).was_held
    (line,) = eventually(lambda: re.findall(f"{name}:forced(.*)", driver.log))
    assert "force" in line


def test_max_hold_ends_a_hold_and_is_named_as_the_cause(driver, name):
    hold = driver.held(name, max_hold=1000)
    assert re.search("(?i)max.?hold", " ".join(hold.expect("lost")))
    hold.send("unlock").expect("unlocked", "lost")


def test_holds_that_nobody_watches_are_logged_when_lost_and_then_forgotten(driver, name):
    callers, each = 20, 100

    def memory_after(batch):
        prefix = f"{name}:{batch}:"
        commands = [driver.send("neglect", f"{prefix}{n}:", each, 500) for n in range(callers)]
        for command in commands:
            command.expect("neglected")
        eventually(lambda: driver.log.count(prefix) >= callers * each, interval=0.2)
        return int(driver.send("memory").expect("memory")[0])

    warm = memory_after("first")
    allowed = warm + 200 * callers * each
    memory_after("second")
    eventually(lambda: int(driver.send("memory").expect("memory")[0]) < allowed, interval=0.5)


def test_a_resumed_hold_and_a_wait_outlast_the_lease(proxied, proxy, name):
    hold = proxied.held(name)
    waiter = proxied.lock(name)
    assert proxy.cut()
    throughout(LEASE + 0.5, lambda: hold.is_quiet and waiter.is_quiet)
    assert hold.is_valid()
    hold.unlock()
    waiter.granted()
    waiter.unlock()


def test_a_broker_that_stays_down(driver, broker, rival, redis, name):
    released, early, late = (f"{name}:{word}" for word in ("released", "early", "late"))
    holds = {each: driver.held(each, lease=LONG_LEASE_MS) for each in (released, early, late)}
    blocker = take(rival, name)
    waiter = driver.lock(name)
    wait_for_waiters(rival, name, 1)

    broker.kill()
    holds[released].send("unlock")
    driver.lock(name, wait=0).expect("error", "unavailable")
    driver.lock(name, wait=300).expect("error", "unavailable")
    for each in (early, late):
        assert "no renewal came in time" in " ".join(holds[each].expect("lost"))
    holds[early].send("unlock").expect("unlocked", "lost")
    holds[released].expect("unlocked", "held")  # unconfirmed, which is no error
    eventually(lambda: released in driver.log)

    broker.start()
    wait_until_gone(redis, released, early)
    assert not holds[late].is_valid()
    with refused("ABORTED"):  # the application has not let go of this one yet
        rival.acquire(late)
    rival.release(blocker.token)
    waiter.granted()
    waiter.unlock()
    holds[late].send("unlock").expect("unlocked", "lost")
    wait_until_gone(redis, late)


def test_a_frozen_broker(driver, broker, rival, redis, name):
    lasting, asked = f"{name}:lasting", f"{name}:asked"
    hold = driver.held(name)
    lasting_hold = driver.held(lasting, lease=LONG_LEASE_MS)
    broker.freeze()
    unanswered = driver.lock(asked, wait=0, lease=LONG_LEASE_MS)

    take(rival, name)
    hold.expect_lapsed()
    hold.send("unlock").expect("unlocked", "lost")
    lasting_hold.expect("lost")
    unanswered.expect("error", "unavailable")

    broker.thaw()
    driver.held(f"{name}:later").unlock()
    assert not lasting_hold.is_valid()  # no late renewal revives it
    lasting_hold.send("unlock").expect("unlocked", "lost")
    wait_until_gone(redis, lasting, asked)


def test_a_tunnel_whose_far_end_closes_unheard(proxied, proxy, broker, rival, own, name):
    far_end = proxy.target = own(Proxy(broker))
    proxy.cut()
    hold = proxied.held(name, lease=1500)
    proxy.black_hole()
    assert far_end.cut()
    take(rival, name)
    hold.expect_lapsed()
    hold.send("unlock").expect("unlocked", "lost")


@pytest.mark.parametrize("when", ["on its first stream", "after resuming"])
def test_a_killed_holder_passes_its_lock_on_at_once(client, own, broker, rival, name, when):
    proxy = own(Proxy(broker))
    driver = own(Driver(client, (proxy if when == "after resuming" else broker).address))
    driver.held(name, lease=LONG_LEASE_MS)
    if proxy.cut():
        driver.held(f"{name}:later").unlock()
    driver.kill()
    assert take(rival, name).fence
