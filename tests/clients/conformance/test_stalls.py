"""A client that stands still: in a long pause of its own, or with its host suspended."""

import subprocess
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.clients.conformance.steps import LONG_LEASE_MS, take, wait_for_waiters, wait_until_gone
from tests.clients.driver import Driver
from tests.support import eventually, refused, throughout


@pytest.fixture(scope="module")
def stall(shared_driver, shared_broker, rival):
    """One freeze for longer than the broker's lease, and how the client's commands came through."""
    driver = shared_driver
    names = SimpleNamespace(
        **{each: f"{uuid.uuid4().hex}:{each}" for each in ("usual", "long", "released", "awaited")}
    )
    stall = SimpleNamespace(
        names=names,
        usual=driver.held(names.usual),
        long=driver.held(names.long, lease=LONG_LEASE_MS),
        released=driver.held(names.released, lease=LONG_LEASE_MS),
    )
    blocker = take(rival, names.awaited)
    stall.waiter = driver.lock(names.awaited)
    wait_for_waiters(rival, names.awaited, 1)

    driver.freeze()
    try:
        rival.release(blocker.token)
        eventually(lambda: rival.inspect(names.awaited).holders)
        take(rival, names.usual)
        stall.successor = take(rival, names.awaited)
        time.sleep(0.3)  # by now the long holds are past their deadlines too
        with refused("ABORTED"):
            rival.acquire(names.long)
        shared_broker.freeze()  # so that the client has only stale news when it wakes
        stall.usual.send("check")
        stall.long.send("check")
        stall.released.send("unlock")
        driver.thaw()
        stall.usual_on_waking = sorted(stall.usual.next()[:2] for _ in range(2))
        stall.long_on_waking = stall.long.next()
    finally:
        driver.thaw()
        shared_broker.thaw()
    return stall


def test_a_hold_that_passed_to_another_reads_as_lost_at_once(stall):
    lost, checked = stall.usual_on_waking
    assert (lost[0], checked) == ("lost", ["valid", "false"])
    stall.usual.send("unlock").expect("unlocked", "lost")


def test_a_hold_with_a_long_lease_is_invalid_until_confirmed_and_never_lost(stall, shared_driver):
    assert stall.long_on_waking == ["valid", "false"]
    eventually(stall.long.is_valid)
    stall.long.unlock()
    assert stall.names.long not in shared_driver.log


def test_releasing_it_straight_away_reports_no_loss_either(stall, redis):
    stall.released.expect("unlocked", "held")
    wait_until_gone(redis, stall.names.released)


def test_a_grant_that_passed_to_another_is_not_returned(stall, rival):
    wait_for_waiters(rival, stall.names.awaited, 1)
    throughout(0.2, lambda: stall.waiter.is_quiet)
    rival.release(stall.successor.token)
    assert stall.waiter.granted() > stall.successor.fence
    assert stall.waiter.is_valid()
    stall.waiter.unlock()


@pytest.fixture(scope="module")
def suspension(tmp_path_factory):
    library = tmp_path_factory.mktemp("suspension") / "suspension.so"
    source = Path(__file__).with_name("suspension.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@pytest.mark.toolchain("cc")
def test_validity_counts_the_time_that_the_host_was_suspended(
    client, own, proxy, suspension, tmp_path, name
):
    slept = tmp_path / "slept"
    slept.write_bytes(b"\0")
    preload = {
        "LD_PRELOAD": suspension,
        "SLEPT_FILE": slept,
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    driver = own(Driver(client, proxy.address, env=preload))
    driver.held(f"{name}:warm-up").unlock()
    hold = driver.held(name, lease=1000)
    proxy.black_hole()
    driver.freeze()
    time.sleep(1)
    with slept.open("r+b") as file:
        file.write(b"\1")
    hold.send("check")
    driver.thaw()
    assert next(event for event in iter(hold.next, None) if event[0] != "lost") == [
        "valid",
        "false",
    ]
