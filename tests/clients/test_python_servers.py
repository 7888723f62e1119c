"""The installed Python package under gunicorn and Celery, on its oldest and newest dependencies."""

import contextlib
import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import HOST, ROOT, Server, eventually, free_port

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), pytest.mark.xdist_group("python-servers")]
PACKAGE = ROOT / "client/python"
SERVERS = ["gunicorn==27.0.1", "celery[redis]==5.7.0", "gevent==26.9.0"]
JOBS = 24


@pytest.fixture(scope="module", params=["oldest", "newest"])
def programs(request, tmp_path_factory):
    """The bin folder of a new virtualenv."""
    folder = tmp_path_factory.mktemp(request.param)
    wanted = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]["dependencies"]
    if request.param == "oldest":
        wanted = [each.replace(">=", "==") for each in wanted]
    sources = shutil.copytree(PACKAGE, folder / "sources")  # setuptools builds in place
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", sources, *wanted, *SERVERS], check=True)
    return folder / "bin"


class Application(Server):
    """A server that runs drivers/python/served.py."""

    def __init__(self, broker, redis, name):
        super().__init__()
        self._journal = self.folder / "journal"
        self._journal.touch()
        self._variables = {
            "PYTHONPATH": ROOT / "tests/clients/drivers/python",
            "LOCKBROKER_ADDRESS": broker.address,
            "LOCK_NAME": name,
            "QUEUE_URL": f"redis://{HOST}:{redis.port}/1",
            "JOURNAL": self._journal,
        }

    def start(self, *command):
        self._spawn(["setsid", *command], self._variables)

    def lines(self, count):
        """Waits until the journal has that many."""
        self.wait_until(lambda: self._journal.read_text().count("\n") >= count, timeout=120)
        return [line.split() for line in self._journal.read_text().splitlines()]

    def close(self):
        os.killpg(self.pid, signal.SIGKILL)
        print(self.log[-4000:])
        super().close()


@pytest.fixture
def application(own, broker, redis, name):
    return own(Application(broker, redis, name))


def check_workers(application, submit, broker, name):
    """They take turns, hold nothing of their parent's, and pass the lock on when killed."""
    submit([0.02] * JOBS)
    lines = application.lines(2 * JOBS)
    fences = sorted({int(fence) for _, fence, *_ in lines})
    turns = [[verb, str(fence)] for fence in fences for verb in ("enter", "leave")]
    assert [line[:2] for line in lines] == turns
    assert {parents_hold_is_valid for *_, parents_hold_is_valid in lines} == {"False"}

    submit([120])
    os.kill(int(application.lines(2 * JOBS + 1)[-1][2]), signal.SIGKILL)
    submit([0] * 4)
    application.lines(2 * JOBS + 9)
    assert broker.inspect(f"{name}:parent").holder_count == 1


@pytest.mark.parametrize("worker", ["sync", "gthread", "gevent"])
def test_gunicorn_with_preload(programs, application, broker, name, worker):
    port = free_port()
    options = ["--preload", "--workers=3", f"--worker-class={worker}", f"--bind={HOST}:{port}"]
    application.start(programs / "gunicorn", *options, "served:web")
    eventually(lambda: not socket.create_connection((HOST, port)).close(), ignoring=OSError)

    def request(seconds):
        with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=30)) as connection:
            connection.request("GET", f"/?{seconds}")
            connection.getresponse()

    with ThreadPoolExecutor(8) as callers:
        check_workers(application, lambda jobs: callers.map(request, jobs), broker, name)


def test_celery_prefork(programs, application, broker, name, redis):
    options = ["--pool=prefork", "--concurrency=3", "--max-tasks-per-child=4", "--without-mingle"]
    application.start(programs / "celery", "--app=served:tasks", "worker", *options)

    def submit(jobs):
        queue = f"celery.Celery(broker='redis://{HOST}:{redis.port}/1')"
        script = (
            f"import celery\nqueue = {queue}\nfor job in {jobs}: queue.send_task('work', [job])"
        )
        subprocess.run([programs / "python", "-c", script], check=True)

    check_workers(application, submit, broker, name)
