"""Markers and fixtures for all tests."""

import contextlib
import os
import shutil
import signal
import uuid

import pytest

# gRPC reads these on import.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

from tests.support import Broker, Certificates, Redis


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure():
    # A shell starts background jobs with these ignored, and our children would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def _is_slow(item):
    return item.get_closest_marker("slow") or item.get_closest_marker("heavy")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if _is_slow(item)])
        items[:] = [item for item in items if not _is_slow(item)]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for marker in item.iter_markers("toolchain"):
        for program in marker.args:
            if not shutil.which(program):
                (pytest.fail if os.environ.get("CI") else pytest.skip)(
                    f"{program} is not installed"
                )


def _owner():
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def own():
    """`own(Redis())` returns its argument, and closes it after the test, the latest first."""
    yield from _owner()


@pytest.fixture(scope="module")
def own_for_module():
    yield from _owner()


@pytest.fixture(scope="session")
def own_for_session():
    yield from _owner()


@pytest.fixture
def redis(own):
    """A Redis of this test's own, on which brokers grant at once."""
    return own(Redis(opened=True))


@pytest.fixture
def broker(own, redis):
    """A ready broker of this test's own, on `redis`, with a lease of 2 s."""
    return own(Broker(redis))


@pytest.fixture
def name():
    """A lock name or cache key that no other test uses."""
    return f"test:{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))
