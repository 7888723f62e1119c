"""Throwaway TLS certificates, made by openssl."""

import subprocess
from pathlib import Path
from typing import NamedTuple


class Identity(NamedTuple):
    cert: Path
    key: Path


class Certificates:
    """A certificate authority (`ca`), and the `server` and `client` identities that it signed."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self.ca, self._ca_key = self._make("ca")
        self.server = self.issue("server")
        self.client = self.issue("client")

    def issue(self, name, hosts="DNS:localhost,IP:127.0.0.1"):
        signing = ["-CA", self.ca, "-CAkey", self._ca_key]
        extensions = [
            "-addext",
            f"subjectAltName={hosts}",
            "-addext",
            "basicConstraints=critical,CA:FALSE",
        ]
        return self._make(name, *signing, *extensions)

    def _make(self, name, *arguments):
        made = Identity(self._folder / f"{name}.crt", self._folder / f"{name}.key")
        request = [
            "openssl",
            "req",
            "-x509",
            "-nodes",
            "-days",
            "2",
            "-subj",
            f"/CN=lockbroker test {name}",
        ]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", made.key]
        subprocess.run(
            [*request, *key, "-out", made.cert, *arguments], check=True, capture_output=True
        )
        return made
