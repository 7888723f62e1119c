"""A driver of each client in turn, and the servers that a module's tests share."""

import signal

import pytest

from tests.clients.conformance.steps import LEASE
from tests.clients.driver import COMMANDS, Driver, marks_of
from tests.support import Broker, Proxy, Redis


@pytest.fixture(
    scope="module", params=[pytest.param(client, marks=marks_of(client)) for client in COMMANDS]
)
def client(request):
    return request.param


@pytest.fixture(scope="module")
def lease():
    """Of the module's brokers, in seconds."""
    return LEASE


@pytest.fixture(scope="module")
def redis(own_for_module):
    return own_for_module(Redis(opened=True))


@pytest.fixture(scope="module")
def shared_broker(own_for_module, redis, lease):
    return own_for_module(Broker(redis, {"lockbroker.shutdown-grace": "200ms"}, lease=lease))


@pytest.fixture(scope="module")
def rival(own_for_module, redis, lease):
    """Another broker on the same Redis, which no test harms."""
    return own_for_module(Broker(redis, lease=lease))


@pytest.fixture
def broker(shared_broker):
    """The driver's broker. It is put right after each test."""
    yield shared_broker
    if not shared_broker.running:
        ending = shared_broker.process.returncode
        shared_broker.start()
        assert ending in (0, -signal.SIGKILL, -signal.SIGTERM), "the broker crashed"
    shared_broker.thaw()


@pytest.fixture(scope="module")
def shared_driver(client, shared_broker):
    with Driver(client, shared_broker.address) as driver:
        yield driver


@pytest.fixture
def driver(shared_driver, broker, name):
    """Connected, whatever the last test did to its broker."""
    shared_driver.held(f"{name}:warm-up").unlock()
    return shared_driver


@pytest.fixture(scope="module")
def shared_proxy(own_for_module, shared_broker):
    return own_for_module(Proxy(shared_broker))


@pytest.fixture
def proxy(shared_proxy, broker):
    """In front of `broker`. It is put right after each test."""
    yield shared_proxy
    shared_proxy.target = broker
    shared_proxy.heal()
    shared_proxy.cut()


@pytest.fixture(scope="module")
def shared_proxied(client, shared_proxy):
    with Driver(client, shared_proxy.address) as driver:
        yield driver


@pytest.fixture
def proxied(shared_proxied, proxy, name):
    """A driver that is connected through `proxy`."""
    shared_proxied.held(f"{name}:warm-up").unlock()
    return shared_proxied
