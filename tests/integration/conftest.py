import pytest

pytest.register_assert_rewrite("tests.integration.claims")

from tests.integration.claims import Claims  # noqa: E402
from tests.support import Broker  # noqa: E402


@pytest.fixture
def claims(own):
    return Claims(own)


@pytest.fixture
def other(own, redis):
    """A second broker on `redis`."""
    return own(Broker(redis))
