"""A proxy like those of managed services, which keeps its clients connected through a failover."""

import contextlib
import selectors
import socket
import threading

from .ports import HOST, free_port
from .process import Closing


class Switchboard(Closing):
    """Forwards `port` to the server `target`. Once that is changed, so are open connections."""

    def __init__(self, target):
        self.target = target
        self.port = free_port()
        self.settings = {"spring.data.redis.host": HOST, "spring.data.redis.port": self.port}
        self._listener = socket.create_server((HOST, self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, contextlib.suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self._forward(client, self.target):
                pass

    def _forward(self, client, target):
        """Returns true once the client's next request is for another server."""
        with (
            socket.create_connection((HOST, target.port)) as server,
            selectors.DefaultSelector() as selector,
        ):
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(client, selectors.EVENT_READ, server)
            selector.register(server, selectors.EVENT_READ, client)
            while True:
                for ready, _ in selector.select():
                    if ready.fileobj is client and self.target is not target:
                        return True
                    if not (data := ready.fileobj.recv(1 << 16)):
                        return False
                    ready.data.sendall(data)
