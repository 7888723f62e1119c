"""Loopback ports that no other test process, and no outgoing connection, will take."""

import fcntl
import os
import random
import socket
import tempfile
import threading
from pathlib import Path

HOST = "127.0.0.1"
CLUSTER_BUS_OFFSET = 10_000
# These ports and their bus ports all lie below Linux's ephemeral range.
_PORTS = range(10_000, 20_000)

# Byte N of this file stands for port N. The kernel drops our locks when we exit.
_claims = os.open(
    Path(tempfile.gettempdir(), f"lockbroker-test-ports-{os.getuid()}"),
    os.O_CREAT | os.O_RDWR,
    0o600,
)
_untried = random.SystemRandom().sample(_PORTS, len(_PORTS))
_mutex = threading.Lock()


def free_port():
    """Claims a port, and its Redis Cluster bus port, until this process ends."""
    with _mutex:
        while _untried:
            port = _untried.pop()
            try:
                fcntl.lockf(_claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
                for candidate in (port, port + CLUSTER_BUS_OFFSET):
                    with socket.socket() as probe:
                        probe.bind((HOST, candidate))
            except OSError:
                continue
            return port
    raise RuntimeError("no free port is left")
