"""What a broker with nothing to do sends to a Cluster, and gets back."""

import time

import pytest

from tests.support import Broker, ClusterRig

MOST_BYTES_PER_MASTER = 50_000 / 30  # a second


def traffic(rig):
    stats = [server.client.info("stats") for server in rig.servers]
    return sum(each["total_net_input_bytes"] + each["total_net_output_bytes"] for each in stats)


@pytest.mark.heavy
@pytest.mark.parametrize("masters", [3, 10, 30, 100])
def test_idle_traffic_is_linear_in_masters(own, masters):
    rig = own(type("Rig", (ClusterRig,), {"shards": masters})(failure_ms=None))
    broker = own(Broker(rig, lease=None))

    first = traffic(rig)
    started, before = time.monotonic(), traffic(rig)
    time.sleep(10)
    # Reading the counters is traffic too, as much as between the first two readings.
    rate = (traffic(rig) - before - (before - first)) / (time.monotonic() - started)
    print(f"{masters} masters: {rate / 1000:.1f} kB/s")
    assert 0 < rate < masters * MOST_BYTES_PER_MASTER
    assert broker.is_serving()


@pytest.mark.slow
def test_a_cluster_that_refuses_to_abridge_is_asked_in_full(own, name):
    rig = own(ClusterRig())
    broker = own(Broker(rig, lease=1))
    for server in rig.servers:
        server.client.execute_command("ACL", "SETUSER", "default", "-eval", "-evalsha")
    broker.wait_for_log("not granting", "NOPERM")
    for server in rig.servers:
        server.client.execute_command("ACL", "SETUSER", "default", "+eval", "+evalsha")

    # For a while the broker does without those scripts, and its grants still need fresh polls.
    broker.wait_ready()
    assert broker.acquire(name, wait_ms=20_000).fence > 0
