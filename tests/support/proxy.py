"""A loopback TCP proxy that misbehaves on request."""

import contextlib
import queue
import socket
import threading
import time

from .ports import HOST, free_port
from .process import Closing

UP, DOWN = "up", "down"  # towards the server, and back
BOTH = (UP, DOWN)


def _background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _shut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _Link:
    """One client's connection, and ours to the server for it."""

    def __init__(self, client, server):
        self.ends = {UP: (client, server), DOWN: (server, client)}
        self.sent = b""  # the start of what the client sent
        self.damaged = set()  # the directions that lost bytes
        self.ambush = None

    def cut(self):
        for connection in self.ends[UP]:
            _shut(connection)


class Proxy(Closing):
    """Forwards `port` to the loopback port of `target`: a server or a number. It may change.

    Faults apply to the given directions, UP and DOWN, or to both, and last until `heal`.
    As a Broker's source, it replaces a standalone Redis's port: Broker(redis, proxy).
    """

    def __init__(self, target):
        self.target = target
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.settings = {"spring.data.redis.host": HOST, "spring.data.redis.port": self.port}
        self._links = set()
        self._ambush = None
        self._flowing = {direction: threading.Event() for direction in BOTH}
        self.heal()
        self._listener = socket.create_server((HOST, self.port))
        _background(self._accept)

    def delay(self, seconds, *directions):
        self._delays |= dict.fromkeys(directions or BOTH, seconds)

    def black_hole(self, *directions):
        """Lets nothing through, not even a close, until healing delivers it all."""
        for direction in directions or BOTH:
            self._flowing[direction].clear()

    def drop(self, *directions):
        """Discards what is sent. Healing cuts the connections that lost bytes."""
        self._dropping |= set(directions or BOTH)

    def refuse(self):
        """Cuts all connections, and each new one."""
        self._refusing = True
        self.cut()

    def cut(self, having_sent=b""):
        """Closes all connections, or those whose first 64 KiB held those bytes, and counts them."""
        links = [link for link in self._links.copy() if having_sent in link.sent]
        for link in links:
            link.cut()
        return len(links)

    def drop_reply(self, argument):
        """Lets the next command with this argument reach Redis, then cuts its connection instead of
        passing on the reply. Returns a threading.Event that is set once it has.

        Only a whole argument counts, as the broker's background writes hold names inside theirs.
        """
        word = argument.encode()
        self._ambush = (b"$%d\r\n%b\r\n" % (len(word), word), threading.Event())
        return self._ambush[1]

    def heal(self):
        for link in self._links.copy():
            if link.damaged:
                link.cut()
        self._delays = {}
        self._dropping = set()
        self._refusing = False
        for flowing in self._flowing.values():
            flowing.set()

    @property
    def connections(self):
        return len(self._links)

    def close(self):
        _shut(self._listener)
        self._listener.close()
        self.cut()
        self.heal()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _background(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            if self._refusing:
                return
            server.connect((HOST, getattr(self.target, "port", self.target)))
            for connection in (client, server):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = _Link(client, server)
            self._links.add(link)
            if self._refusing:  # since the check above, when `cut` could not yet see this link
                link.cut()
            replies = threading.Thread(target=self._forward, args=(link, DOWN), daemon=True)
            replies.start()
            self._forward(link, UP)
            replies.join()
            self._links.discard(link)

    def _forward(self, link, direction):
        chunks = queue.SimpleQueue()
        _background(self._receive, link, direction, chunks)
        with contextlib.suppress(OSError):
            while True:
                due, data = chunks.get()
                if (early := due - time.monotonic()) > 0:
                    time.sleep(early)
                self._flowing[direction].wait()
                if not data:
                    break
                link.ends[direction][1].sendall(data)
        link.cut()

    def _receive(self, link, direction, chunks):
        with contextlib.suppress(OSError):
            while data := link.ends[direction][0].recv(1 << 16):
                if direction in self._dropping:
                    link.damaged.add(direction)
                elif direction in link.damaged or not self._passes(link, direction, data):
                    break
                else:
                    chunks.put((time.monotonic() + self._delays.get(direction, 0), data))
        chunks.put((time.monotonic() + self._delays.get(direction, 0), b""))

    def _passes(self, link, direction, data):
        if direction == UP:
            if len(link.sent) < 1 << 16:
                link.sent += data
            if (ambush := self._ambush) and ambush[0] in data:
                link.ambush, self._ambush = ambush, None
        elif link.ambush:
            if data.startswith(b"-NOSCRIPT"):  # Redis ran nothing, so wait for the retry
                self._ambush, link.ambush = link.ambush, None
                return True
            time.sleep(0.05)  # this may answer an earlier request; give Redis time to run ours
            link.ambush[1].set()
            return False
        return True
