"""The broker accepts its own connections."""

import resource
import socket

import pytest

from tests.integration.claims import LONG_LEASE_MS, assert_free, assert_frees
from tests.support import BIN, HOST, Broker, Client


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.skipif("san" in BIN.parent.name, reason="a sanitizer needs descriptors of its own")
def test_it_accepts_again_after_its_descriptors_have_run_out(own, claims, broker, name):
    held = claims.take(broker, name)
    held.events.expect("renewed")
    limits = resource.prlimit(broker.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(broker.pid, resource.RLIMIT_NOFILE, (64, limits[1]))
    crowd = [own(socket.create_connection((HOST, broker.port))) for _ in range(80)]
    broker.wait_for_log("cannot accept", "Too many open files")
    held.events.expect_nothing(1.5 * broker.lease)

    for connection in crowd:
        connection.close()
    assert_free(own(Client(broker.address)), f"{name}:later")
    assert held.release()


@pytest.mark.parametrize("host", ["localhost", "[::1]"])
def test_a_cancel_counts_on_every_loopback_address(own, claims, redis, name, host):
    if host == "[::1]" and not has_ipv6():
        pytest.skip("this host has no IPv6")
    broker = own(Broker(redis, host=host, lease=600, wait="listening"))
    client = own(Client(f"{host}:{broker.port}"))
    claims.take(client, name, wait_ms=30_000, lease_ms=LONG_LEASE_MS).close()
    assert_frees(client, name)


@pytest.mark.skipif(not has_ipv6(), reason="this host has no IPv6")
@pytest.mark.parametrize("host", ["0.0.0.0", "[::]"])
def test_a_wildcard_serves_both_families(own, redis, name, host):
    token = "t" * 32
    broker = own(Broker(redis, {"lockbroker.auth.token": token}, host=host, token=token))
    assert_free(broker, name)
    assert_free(own(Client(f"[::1]:{broker.port}", token=token)), name)
