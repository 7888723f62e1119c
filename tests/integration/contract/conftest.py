import functools

import pytest

from tests.integration.contract.fleet import TOPOLOGIES, Fleet
from tests.support import eventually


@pytest.fixture(scope="session")
def fleets(own_for_session):
    return functools.cache(lambda topology: Fleet(topology, own_for_session))


@pytest.fixture(params=TOPOLOGIES.values())
def topology(request):
    return request.param


@pytest.fixture(autouse=True)
def fleet(fleets, topology):
    """Being autouse, it ends after the test's streams have, and checks that none is left."""
    fleet = fleets(topology)
    seen = [len(broker.log) for broker in fleet.brokers]
    yield fleet
    for broker, start in zip(fleet.brokers, seen, strict=True):
        print(broker.log[start:][-4000:], end="")

    def idle():
        return not any(
            status.streams or status.waiters
            for status in (broker.status() for broker in fleet.brokers)
        )

    eventually(idle, interval=0.01)


@pytest.fixture
def rig(fleet):
    return fleet.rig


@pytest.fixture
def brokers(fleet):
    return fleet.brokers


@pytest.fixture
def broker(brokers):
    return brokers[0]


@pytest.fixture
def other(brokers):
    return brokers[1]
