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
