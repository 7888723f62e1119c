"""For a module whose tests share one Redis and one broker, in place of their own:

redis, broker = module_redis(), module_broker(lease=3)
"""

import pytest

from . import Broker, Redis


def module_redis():
    @pytest.fixture(scope="module")
    def redis(own_for_module):
        return own_for_module(Redis(opened=True))

    return redis


def module_broker(**options):
    """A broker on the module's `redis`. The options are those of Broker."""

    @pytest.fixture(scope="module")
    def broker(own_for_module, redis):
        return own_for_module(Broker(redis, **options))

    return broker
