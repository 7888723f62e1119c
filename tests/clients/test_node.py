"""What is particular to the Node package. test_conformance.py covers the rest."""

import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.clients.driver import needs
from tests.clients.snippets import check_bare_hold, snippet
from tests.support import HOST, ROOT, Broker, Redis, eventually, spawn

pytestmark = [needs("node"), pytest.mark.xdist_group("node-package")]
PACKAGE = ROOT / "client/node"


@pytest.fixture(scope="module")
def redis(own_for_module):
    return own_for_module(Redis(opened=True))


@pytest.fixture(scope="module")
def broker(own_for_module, redis):
    return own_for_module(Broker(redis, lease=None))


def node(broker, *arguments, cwd=PACKAGE):
    variables = {"LOCKBROKER_ADDRESS": broker.address}
    return spawn(["node", *arguments], variables, cwd=cwd, stdout=subprocess.PIPE, text=True)


def test_the_bare_stub_snippet(broker, redis, tmp_path):
    (tmp_path / "hold.mjs").write_text(snippet("node.md", "Bare stubs"))
    (tmp_path / "node_modules").symlink_to(PACKAGE / "node_modules")
    shutil.copy(ROOT / "proto/lockbroker/v1/broker.proto", tmp_path)
    check_bare_hold(lambda: node(broker, "hold.mjs", cwd=tmp_path), broker, redis)


def test_the_library_snippet(broker):
    process = node(broker, "--input-type=module", "-e", snippet("node.md", "Taking a lock"))
    assert int(process.communicate(timeout=60)[0].split()[-1]) > 0
    assert process.returncode == 0


def test_the_package_s_own_tests(broker):
    process = node(broker, "test/client.test.mjs")
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0, output


def test_the_concurrency_limit_holds_across_a_fleet(own, broker, redis):
    under_way, counts = set(), []
    opened = threading.Event()

    class Partner(BaseHTTPRequestHandler):
        def do_GET(self):
            under_way.add(self.path)
            counts.append(len(under_way))
            opened.wait()
            time.sleep(0.02)
            under_way.remove(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    partner = own(ThreadingHTTPServer((HOST, 0), Partner))
    threading.Thread(target=partner.serve_forever, daemon=True).start()
    paths = [[f"/{pod}/{call}" for call in range(5)] for pod in "ab"]
    try:
        pods = [
            node(
                through,
                "examples/concurrency-limit.mjs",
                3,
                *(f"http://{HOST}:{partner.server_port}{path}" for path in calls),
            )
            for through, calls in zip([broker, own(Broker(redis, lease=None))], paths, strict=True)
        ]
        eventually(lambda: broker.inspect("limit:partner-api").waiter_count == 7)
        eventually(lambda: len(under_way) == 3)
        opened.set()
        assert [pod.communicate(timeout=60)[0].split() for pod in pods] == paths
    finally:
        opened.set()
        partner.shutdown()
    assert max(counts) == 3
