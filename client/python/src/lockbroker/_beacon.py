"""The listening port by which a broker on this host tells that this process has died."""

import secrets
import socket
from contextlib import suppress

from lockbroker._process import close_at_fork


class Beacon:
    """Closing it frees the client's locks. Making one raises OSError where nothing may listen."""

    def __init__(self) -> None:
        # Some systems refuse connections once the backlog is full, which would pass for death.
        self.socket = close_at_fork(
            socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        )
        self.socket.setblocking(False)
        self._nonce = secrets.token_hex(16)
        self.metadata = ("lockbroker-proof", f"{self.socket.getsockname()[1]}:{self._nonce}")

    def answer(self) -> None:
        with suppress(OSError), self.socket.accept()[0] as visitor:
            visitor.send(self._nonce.encode())
