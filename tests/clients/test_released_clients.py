"""The last release's clients pass that release's conformance suite against today's broker."""

import os
import subprocess
import sys

import pytest

from tests.clients.driver import needs
from tests.support import BIN, ROOT
from tests.support.release import COMMIT

pytestmark = pytest.mark.slow

DRIVERS = {"python": ["python", "asyncio"]}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode != 0:
        pytest.skip(f"this checkout's history lacks {COMMIT}")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    (folder / "build/release/bin").mkdir(parents=True)
    (folder / "build/release/bin/lockbroker").symlink_to(BIN / "lockbroker")
    (folder / "build/venv").symlink_to(sys.prefix)
    return folder


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    "client",
    [pytest.param(each, marks=needs(each)) for each in ("python", "go", "node", "java", "cpp")],
)
def test_a_released_client_conforms(source, client):
    environment = os.environ | {
        "PYTHONPATH": f"{source}:{source}/client/python/src",
        "LOCKBROKER_BIN": str(source / "build/release/bin"),
        "CCACHE_BASEDIR": str(source),
    }

    def run(*command):
        subprocess.run(command, cwd=source, env=environment, check=True)

    if client == "cpp":
        run("cmake", "--preset", "release")
        run("cmake", "--build", "--preset", "release", "--target", "conformance_driver", "-j", "2")
    else:
        run(f"client/{client}/dev.sh", "build")
    chosen = " or ".join(f"[{driver}]" for driver in DRIVERS.get(client, [client]))
    run(sys.executable, "-m", "pytest", "-q", "tests/clients/test_conformance.py", "-k", chosen)
