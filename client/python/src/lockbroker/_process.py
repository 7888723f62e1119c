"""What forking and suspending do to a process."""

import os
import socket
import sys
import time
from functools import partial
from weakref import WeakSet

# Seconds, on a clock that goes on while the host is suspended. `time.monotonic` may not.
if sys.platform == "linux":
    now = partial(time.clock_gettime, time.CLOCK_BOOTTIME)
elif sys.platform == "darwin":
    now = partial(time.clock_gettime, time.CLOCK_MONOTONIC)
else:
    now = time.monotonic

_sockets: WeakSet[socket.socket] = WeakSet()


def close_at_fork(private: socket.socket) -> socket.socket:
    """A child's copy of the socket would hide its parent's death from the broker."""
    _sockets.add(private)
    return private


def _close_inherited() -> None:
    for inherited in _sockets:
        if inherited.fileno() >= 0:
            # gevent puts a close off until its loop runs, so first take the socket from under it.
            with socket.socket() as blank:
                os.dup2(blank.fileno(), inherited.fileno(), inheritable=False)
            inherited.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited)
