"""Where the broker is, and how to prove who we are."""

import os
import socket
import ssl
from contextlib import ExitStack
from typing import Final
from urllib.parse import urlsplit

from lockbroker._errors import Failure, unavailable
from lockbroker._process import close_at_fork

StrPath = str | os.PathLike[str]

_CONNECT_TIMEOUT: Final = 2.0  # for each address, and for TLS: short enough to try twice in a lease


def _host_and_port(address: str) -> tuple[str, int]:
    parts = urlsplit("//" + address.removeprefix("dns:///"))
    try:
        if parts.hostname and parts.port:
            return parts.hostname.encode("idna").decode(), parts.port
    except ValueError:
        pass
    raise ValueError(f"the address must be host:port or unix:/path, not {address!r}")


class Endpoint:
    """Takes from the environment whatever is None."""

    def __init__(
        self,
        address: str | None,
        token: str | None,
        ca: StrPath | None,
        cert: StrPath | None,
        key: StrPath | None,
        tls: bool,
    ) -> None:
        self.address = address or os.getenv("LOCKBROKER_ADDRESS") or "127.0.0.1:7379"
        self._tcp = None if self.address.startswith("unix:") else _host_and_port(self.address)

        self._token = (os.getenv("LOCKBROKER_TOKEN", "") if token is None else token).strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise ValueError("the token must be printable ASCII")

        self._ca = os.getenv("LOCKBROKER_CA") if ca is None else ca
        self._cert = os.getenv("LOCKBROKER_CERT") if cert is None else cert
        self._key = os.getenv("LOCKBROKER_KEY") if key is None else key
        if bool(self._cert) != bool(self._key):
            raise ValueError("a client certificate needs both cert and key")
        self._tls = bool(self._tcp and (tls or self._ca or self._cert))
        if self._tls:
            self._tls_context()  # a missing file fails here rather than at the first lock

    def dial(self) -> socket.socket | Failure:
        """Blocks."""
        try:
            return close_at_fork(self._connect())
        except OSError as error:
            return unavailable(f"cannot reach {self.address}: {error}")

    def _connect(self) -> socket.socket:
        with ExitStack() as on_error:
            if self._tcp is None:
                plain = on_error.enter_context(socket.socket(socket.AF_UNIX))
                plain.settimeout(_CONNECT_TIMEOUT)
                plain.connect(self.address.removeprefix("unix:").removeprefix("//"))
            else:
                plain = on_error.enter_context(
                    socket.create_connection(self._tcp, _CONNECT_TIMEOUT)
                )
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._tls:
                    return self._tls_context().wrap_socket(plain, server_hostname=self._tcp[0])
            on_error.pop_all()
            return plain

    def headers(self, method: str) -> list[tuple[str, str]]:
        """Those that open a call of the Broker service."""
        return [
            (":method", "POST"),
            (":scheme", "https" if self._tls else "http"),
            (":authority", self.address.removeprefix("dns:///") if self._tcp else "localhost"),
            (":path", f"/lockbroker.v1.Broker/{method}"),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
            *([("authorization", f"Bearer {self._token}")] if self._token else []),
        ]

    def _tls_context(self) -> ssl.SSLContext:
        """Reads the files anew, as they may have been rotated."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["h2"])
        if self._ca:
            context.load_verify_locations(self._ca)
        else:
            context.load_default_certs()
        if self._cert:
            context.load_cert_chain(self._cert, self._key)
        return context
