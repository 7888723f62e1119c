"""Helpers for tests of cache loading."""

import contextlib

from tests.support import eventually, refused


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


def await_waiters(brokers, key, count):
    """Waits until the brokers have `count` waiters in all, and have seen the key's loader."""
    eventually(lambda: sum(broker.status().waiters for broker in brokers) == count, interval=0.01)
    for broker in brokers:
        with refused("ABORTED"):
            broker.get_or_load(key, wait_ms=0).next()
