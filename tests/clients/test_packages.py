"""The Python and Node packages install outside the checkout, and take a lock there."""

import shutil
import subprocess
import sys

import pytest

from tests.clients.driver import needs
from tests.clients.snippets import snippet
from tests.support import ROOT, environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def run(broker, tmp_path):
    variables = environment({"LOCKBROKER_ADDRESS": broker.address, "PYTHONPATH": ""})

    def run(*command, cwd=tmp_path):
        return subprocess.check_output(command, cwd=cwd, env=variables, text=True)

    return run


@pytest.fixture
def sources(tmp_path):
    """A copy of the Python package, since setuptools builds in place."""
    shutil.copytree(ROOT / "client/python", tmp_path / "repository/client/python")
    return tmp_path / "repository"


def install_and_lock(run, requirement):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--quiet", requirement)
    assert int(run("venv/bin/python", "-c", snippet("python.md", "Taking a lock")).split()[-1]) > 0


def test_the_wheel(run, sources, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", sources / "client/python")
    install_and_lock(run, next(tmp_path.glob("lockbroker-*-py3-none-any.whl")))
    installed = next(tmp_path.glob("venv/lib/*/site-packages/lockbroker"))
    assert (installed / "py.typed").exists()
    assert (installed / "v1/broker_pb2.pyi").exists()


@pytest.mark.toolchain("git")
def test_python_from_a_git_url(run, sources):
    git = ["git", "-C", sources, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Add the client")
    install_and_lock(run, f"git+{sources.as_uri()}#subdirectory=client/python")


@needs("node")
def test_the_npm_package(run, tmp_path):
    run("npm", "pack", "--silent", "--pack-destination", tmp_path, cwd=ROOT / "client/node")
    run("npm", "init", "--yes")
    run("npm", "install", "--silent", "--ignore-scripts", next(tmp_path.glob("lockbroker-*.tgz")))
    (tmp_path / "main.mts").write_text(snippet("node.md", "Taking a lock"))
    tools = ROOT / "client/node/node_modules"
    run(tools / ".bin/tsc", "--strict", "--module", "nodenext", "--types", "node", "main.mts")
    assert int(run("node", "main.mjs").split()[-1]) > 0
