"""Helpers for tests of cache loading."""

import contextlib

from tests.support import eventually


def await_waiters(brokers, count):
    eventually(lambda: sum(broker.status().waiters for broker in brokers) == count, interval=0.01)


def next_loader(callers):
    """Waits until one of `callers` has the turn, removes it, and returns it and its grant."""

    def granted():
        for caller in callers:
            with contextlib.suppress(TimeoutError):
                return caller, caller.expect("granted", timeout=0)

    loader, grant = eventually(granted, interval=0.01)
    callers.remove(loader)
    return loader, grant
