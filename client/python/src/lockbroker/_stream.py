"""A gRPC call on a socket of its own.

grpcio's core does not survive a fork and blocks gevent. A plain socket does neither.
"""

import selectors
import socket
import ssl
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Final
from urllib.parse import unquote

from google.protobuf.message import Message
from grpc import StatusCode
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error
from h2.settings import SettingCodes

from lockbroker._errors import Failure, unavailable

_STREAM_ID: Final = 1
_PREFIX: Final = struct.Struct(">BI")  # of each message: whether it is compressed, and its size
_MAX_MESSAGE: Final = 4 << 20
_WINDOW: Final = 2 * _MAX_MESSAGE
_READ_SIZE: Final = 1 << 16  # above a TLS record, so that TLS keeps nothing back from `select`
_NOT_YET: Final = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# What a proxy may answer in the broker's place. Any other HTTP status is worth another try.
_HTTP_REFUSALS: Final = {
    "401": StatusCode.UNAUTHENTICATED,
    "403": StatusCode.PERMISSION_DENIED,
    "404": StatusCode.UNIMPLEMENTED,
}


class Stream:
    """Only `wait` blocks. A broken connection raises nothing, and shows in `ended`."""

    def __init__(self, connection: socket.socket, headers: list[tuple[str, str]]) -> None:
        self.socket = connection
        self.socket.setblocking(False)
        self.ended: Failure | None = None
        self._received = bytearray()  # the start of a message
        self._unframed = bytearray()  # messages that await HTTP/2's window
        self._unsent = bytearray()  # frames that await the socket
        self._finishing = self._finished = False
        self._http = H2Connection(H2Configuration(header_encoding="latin-1"))
        self._http.initiate_connection()
        self._http.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW})
        self._http.increment_flow_control_window(_WINDOW)
        self._http.send_headers(_STREAM_ID, headers)

    @property
    def is_backed_up(self) -> bool:
        return bool(self._unframed or self._unsent)

    @property
    def interest(self) -> int:
        """The events of `socket` on which to call `read` and `flush`."""
        return selectors.EVENT_READ | (selectors.EVENT_WRITE if self._unsent else 0)

    def write(self, message: Message) -> None:
        """Does nothing after `finish`."""
        if self._finishing:
            return
        data = message.SerializeToString()
        self._unframed += _PREFIX.pack(0, len(data)) + data
        self.flush()

    def finish(self) -> None:
        """Half-closes the call, after what has been written."""
        self._finishing = True
        self.flush()

    def flush(self) -> None:
        http = self._http
        # A call that has ended refuses writes, and `read` tells why.
        with suppress(H2Error, OSError):
            while self._unframed and (room := http.local_flow_control_window(_STREAM_ID)) > 0:
                size = min(room, http.max_outbound_frame_size)
                http.send_data(_STREAM_ID, bytes(self._unframed[:size]))
                del self._unframed[:size]
            if self._finishing and not (self._unframed or self._finished):
                self._finished = True
                http.end_stream(_STREAM_ID)
            self._unsent += http.data_to_send()
            if self._unsent:
                del self._unsent[: self.socket.send(self._unsent)]

    def read(self) -> Iterator[bytes]:
        """The messages that have arrived. It may set `ended`."""
        try:
            if not (data := self.socket.recv(_READ_SIZE)):
                self._end(unavailable("the connection to the broker was closed"))
            for event in self._http.receive_data(data):
                self._handle(event)
        except _NOT_YET:
            return
        except (OSError, H2Error) as error:
            self._end(unavailable(f"the connection to the broker failed: {error}"))
        received = self._received
        while len(received) >= _PREFIX.size:
            compressed, size = _PREFIX.unpack_from(received)
            if compressed or size > _MAX_MESSAGE:
                self._end(unavailable("the answer is not a broker's"))
                return
            if len(received) < (end := _PREFIX.size + size):
                return
            message = bytes(received[_PREFIX.size : end])
            del received[:end]
            yield message

    def wait(self, seconds: float) -> None:
        """Blocks until there may be something to read."""
        self.flush()
        with selectors.DefaultSelector() as selector, suppress(ValueError):  # closed by a fork
            selector.register(self.socket, self.interest)
            selector.select(seconds)

    def _handle(self, event: events.Event) -> None:
        match event:
            case events.DataReceived():
                self._received += event.data
                self._http.acknowledge_received_data(event.flow_controlled_length, _STREAM_ID)
            case events.ResponseReceived() | events.TrailersReceived():
                headers = {str(name): str(value) for name, value in event.headers}
                if (code := headers.get("grpc-status", "")).isdecimal():
                    self._end(Failure.of(int(code), unquote(headers.get("grpc-message", ""))))
                elif (status := headers.get(":status", "200")) != "200":
                    refusal = _HTTP_REFUSALS.get(status, StatusCode.UNAVAILABLE)
                    self._end(Failure(refusal, f"the answer was HTTP status {status}"))
            case events.StreamEnded() | events.StreamReset() | events.ConnectionTerminated():
                self._end(unavailable("the broker ended the stream"))

    def _end(self, failure: Failure) -> None:
        if self.ended is None:
            self.ended = failure if failure.is_lasting else unavailable(failure.message)
