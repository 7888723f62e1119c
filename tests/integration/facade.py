"""Mocks of managed services and proxies: a real Redis behind a front that changes what it says."""

import contextlib
import socket
import threading

from tests.support import HOST, Closing, free_port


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


def _background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


class Facade(Closing):
    """Stands in front of `redis`, and is a Broker's source in its place.

    hides        fields that are cut from INFO
    hangs_up_at  commands at which it closes the connection, with any replies that it owes
    """

    def __init__(self, redis, *, hides=(), hangs_up_at=()):
        self._redis = redis
        self._hidden = {field.encode() for field in hides}
        self._fatal = {command.encode() for command in hangs_up_at}
        port = free_port()
        self.settings = redis.settings | {"spring.data.redis.port": port}
        self._listener = socket.create_server((HOST, port))
        _background(self._accept)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _background(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            server.connect((HOST, self._redis.port))
            _background(self._pump, server, client, self._reply)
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
