"""Mocks of managed services and proxies: a real Redis behind a front that changes what it says."""

import contextlib
import socket
import threading

from tests.support import HOST, Proxy


def _read(stream):
    """One RESP value, as (its bytes, its content)."""
    line = stream.readline()
    if not line:
        raise ConnectionError
    if line[:1] not in b"$*" or (size := int(line[1:])) < 0:
        return line, None
    if line[:1] == b"$":
        body = stream.read(size + 2)
        return line + body, body[:-2]
    items = [_read(stream) for _ in range(size)]
    return line + b"".join(raw for raw, _ in items), [content for _, content in items]


class Facade(Proxy):
    """Stands in front of `redis`, and is a Broker's source in its place.

    hides        fields that are cut from INFO
    hangs_up_at  commands at which it closes the connection, with any replies that it owes
    """

    def __init__(self, redis, *, hides=(), hangs_up_at=()):
        self._hidden = {field.encode() for field in hides}
        self._fatal = {command.encode() for command in hangs_up_at}
        super().__init__(redis)
        self.settings = redis.settings | self.settings

    def _serve(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            server.connect((HOST, self.target.port))
            threading.Thread(
                target=self._pump, args=(server, client, self._reply), daemon=True
            ).start()
            self._pump(client, server, self._command)

    @staticmethod
    def _pump(source, target, change):
        with contextlib.suppress(OSError), source.makefile("rb") as stream:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                target.sendall(change(*_read(stream)))
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _command(self, raw, words):
        if words[0].upper() in self._fatal:
            raise ConnectionError
        return raw

    def _reply(self, raw, content):
        if not (isinstance(content, bytes) and content.startswith(b"# ")):
            return raw
        lines = content.splitlines(keepends=True)
        info = b"".join(line for line in lines if line.split(b":")[0] not in self._hidden)
        return b"$%d\r\n%s\r\n" % (len(info), info)
