import pytest

pytest.register_assert_rewrite("tests.integration.claims")

from tests.integration.claims import Claims  # noqa: E402
from tests.support import Broker, Redis  # noqa: E402


@pytest.fixture
def claims(own):
    return Claims(own)


@pytest.fixture
def other(own, redis):
    """A second broker on `redis`."""
    return own(Broker(redis))


@pytest.fixture(scope="module")
def shared(own_for_module):
    """A broker with the default lease, on a unix socket, for a whole module."""
    return own_for_module(Broker(own_for_module(Redis(opened=True)), unix=True, lease=None))


@pytest.fixture(scope="module")
def brokers(request, rig):
    """Two brokers for a whole module, which gives their `rig` and their `LEASE`."""
    lease = request.module.LEASE
    with (
        Broker(rig, lease=lease, wait="listening") as one,
        Broker(rig, lease=lease, wait="listening") as two,
    ):
        one.wait_ready()
        two.wait_ready()
        yield one, two


@pytest.fixture
def one(brokers):
    return brokers[0]


@pytest.fixture
def two(brokers):
    return brokers[1]
