"""The broker's management port: /metrics, /healthz and /readyz."""

import contextlib
import http.client

from .ports import HOST, free_port
from .waiting import PATIENCE


def http_request(port, path, method="GET"):
    """Returns the status and the body."""
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=PATIENCE)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


class Management:
    """A free port. Pass it to `Broker` as a source of settings."""

    def __init__(self):
        self.port = free_port()
        self.settings = {"lockbroker.management.listen": f"{HOST}:{self.port}"}

    def get(self, path):
        return http_request(self.port, path)

    def metrics(self):
        """Values by series, such as `lockbroker_losses_total{cause="gone"}`."""
        status, body = self.get("/metrics")
        assert status == 200
        samples = (line.rsplit(" ", 1) for line in body.splitlines() if not line.startswith("#"))
        return {series: float(value) for series, value in samples}
