"""Where the broker is, and how to prove who we are."""

import os
from pathlib import Path

import grpc

StrPath = str | os.PathLike[str]

CHANNEL_OPTIONS = (
    # Each stream has a channel of its own, so that a reconnect never waits out gRPC's back-off.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
)


def _read(path: StrPath | None) -> bytes | None:
    return Path(path).read_bytes() if path else None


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

        token = (os.getenv("LOCKBROKER_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token must be printable ASCII")
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()

        self._ca = os.getenv("LOCKBROKER_CA") if ca is None else ca
        self._cert = os.getenv("LOCKBROKER_CERT") if cert is None else cert
        self._key = os.getenv("LOCKBROKER_KEY") if key is None else key
        if bool(self._cert) != bool(self._key):
            raise ValueError("a client certificate needs both cert and key")
        self._tls = bool(tls or self._ca or self._cert) and not self.address.startswith("unix:")
        self.credentials()  # a missing file fails here rather than at the first lock

    def credentials(self) -> grpc.ChannelCredentials | None:
        """None for plaintext. Reads the files anew, as they may have been rotated."""
        if not self._tls:
            return None
        return grpc.ssl_channel_credentials(_read(self._ca), _read(self._key), _read(self._cert))
