"""The cache while its master changes."""

import pytest
import redis

from tests.clients.driver import Driver
from tests.support import Broker, SentinelRig, eventually


@pytest.mark.slow
def test_invalidations_outlive_a_sentinel_failover(client, own, name):
    rig = own(SentinelRig(failure_ms=None))
    old_master, new_master = rig.servers
    driver = own(Driver(client, own(Broker(rig)).address))
    keys = [f"{name}:{n}" for n in range(150)]
    old_master.client.mset(dict.fromkeys(keys, "old"))
    eventually(lambda: new_master.client.exists(*keys) == len(keys))

    def outcomes(verb, keys):
        return {key: call.next()[0] for key, call in [(k, driver.send(verb, k)) for k in keys]}

    sentinel = rig.sentinels[0].client
    eventually(lambda: sentinel.sentinel_failover(rig.master_name), ignoring=redis.ResponseError)
    # A promotion closes the replica's connections.
    eventually(new_master.is_master, interval=0.005, ignoring=redis.ConnectionError)
    # Until the Sentinels announce the change, the old master takes writes that nobody copies.
    unconfirmed = set(keys)

    def all_are_invalidated():
        answers = outcomes("invalidate", unconfirmed)
        unconfirmed.difference_update(key for key in answers if answers[key] == "invalidated")
        return not unconfirmed

    def has_moved():
        assert "value" not in outcomes("get", keys).values()
        driver.send("put", name, "new").next()
        return new_master.client.exists(name)

    eventually(all_are_invalidated)
    eventually(has_moved)
    assert set(outcomes("get", keys).values()) == {"missing"}
    assert not new_master.client.exists(*keys)
