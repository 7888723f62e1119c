"""Waiting for conditions, with deadlines that suit a busy machine."""

import time

PATIENCE = 30.0  # seconds


def eventually(check, timeout=PATIENCE, *, ignoring=(), interval=0.05, what=None):
    """Returns the first true result of `check()`. Exceptions in `ignoring` count as false."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := check():
                return last
        except ignoring as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(
                f"waited {timeout} s for {what or check.__qualname__}; last saw {last!r}"
            )
        time.sleep(interval)


def throughout(seconds, check, *, interval=0.1):
    """Asserts that `check()` stays true for that long."""
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < seconds:
        assert check(), f"{check.__qualname__} stopped being true after {elapsed:.2f} s"
        time.sleep(interval)
