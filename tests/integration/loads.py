"""Helpers for tests of cache loading."""

import contextlib

from tests.support import eventually


def assert_waiting(callers):
    callers[-1].expect_nothing(0.1)
    for caller in callers:
        caller.expect_nothing()


def next_loader(callers):
    """Waits until one of `callers` has the turn, removes it, and returns it and its grant."""

    def granted():
        for caller in callers:
            with contextlib.suppress(TimeoutError):
                return caller, caller.expect("granted", timeout=0)

    loader, grant = eventually(granted, interval=0.01)
    callers.remove(loader)
    return loader, grant


def await_remote_waiters(redis, key, count):
    """Waits until Redis knows that callers of `count` brokers wait for the key's loader."""
    (turn,) = (each for each in redis.client.keys("lockbroker:1:turn:*") if each.endswith(key))
    with redis.connect(decode_responses=False) as client:
        eventually(
            lambda: len({field[:9] for field in client.hkeys(turn) if len(field) == 15}) == count,
            interval=0.01,
        )
