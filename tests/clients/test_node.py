"""What is particular to the Node package. conformance/ covers the rest."""

import json
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.clients.driver import BUILT, needs
from tests.clients.snippets import check_bare_hold, snippet
from tests.support import HOST, ROOT, Broker, Redis, environment, eventually, spawn
from tests.support.fixtures import module_broker, module_redis

pytestmark = [needs("node"), pytest.mark.xdist_group("node-package")]
PACKAGE = ROOT / "client/node"


redis, broker = module_redis(), module_broker(lease=None)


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


BUSY_LOOP = """
import { Client } from "lockbroker";
const client = new Client();
await client.withLock("busy", { leaseMs: 60_000 }, (hold) => {
  while (hold.valid);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000);
  console.log(hold.signal.aborted);
});
await client.close();
"""

CLUSTER = """
const cluster = require("node:cluster");
const { Client } = require("lockbroker");
if (cluster.isPrimary) {
  const workers = [cluster.fork({ LOCK: "doomed" }), cluster.fork({ LOCK: "spared" })];
  const held = workers.map((worker) => new Promise((resolve) => worker.on("message", resolve)));
  Promise.all(held).then(async () => {
    workers[0].process.kill("SIGKILL");
    const client = new Client();
    await client.lock("doomed", { waitMs: 30_000 });
    console.log(await client.lock("spared", { waitMs: 0 }).catch((error) => error.name));
    workers[1].process.kill("SIGKILL");
    await client.close();
  });
} else {
  new Client().lock(process.env.LOCK, { leaseMs: 120_000 }).then(() => process.send("held"));
}
"""


def test_a_long_lease_outlasts_a_busy_event_loop(own):
    broker = own(Broker(own(Redis(opened=True)), lease=2))
    process = node(broker, "--input-type=module", "-e", BUSY_LOOP)
    assert process.communicate(timeout=60)[0] == "false\n"
    assert process.returncode == 0


def test_a_killed_cluster_worker_passes_its_lock_on_at_once(broker, tmp_path):
    (tmp_path / "main.js").write_text(CLUSTER)
    (tmp_path / "node_modules").symlink_to(BUILT / "node/node_modules")
    process = node(broker, "main.js", cwd=tmp_path)
    assert process.communicate(timeout=60)[0] == "BusyError\n"


COMMONJS = """
const { BusyError, Client } = require("lockbroker");
import("lockbroker").then(async (imported) => {
  const client = new imported.Client();
  await client.lock("commonjs");
  const busy = await new Client().lock("commonjs", { waitMs: 0 }).catch((error) => error);
  console.log(busy.name, busy instanceof BusyError, busy instanceof imported.BusyError);
  await client.close();
});
"""

TYPESCRIPT = """
import { Client, type Hold } from "lockbroker";
const client = new Client();
// @ts-expect-error: the types were found
export const wrong = () => client.lock("typed", { mode: "write" });
client.withLock("typed", {}, (hold: Hold) => console.log(hold.fence)).then(() => client.close());
"""

JEST = """
const { BusyError, Client } = require("lockbroker");
test("locks and loads", async () => {
  const client = new Client();
  await client.lock("jest");
  await expect(client.lock("jest", { waitMs: 0 })).rejects.toBeInstanceOf(BusyError);
  const value = await client.getOrLoad(`jest:${process.pid}`, {}, () => Uint8Array.of(104, 105));
  expect(value.toString()).toBe("hi");
  await client.close();
});
"""


def test_require_and_import_give_the_same_classes(broker):
    process = node(broker, "--input-type=commonjs", "-e", COMMONJS)
    assert process.communicate(timeout=60)[0].split() == ["BusyError", "true", "true"]


@pytest.mark.slow
@pytest.mark.timeout(600)
class TestInACommonJsApplication:
    @pytest.fixture
    def run(self, broker, tmp_path):
        variables = environment({"LOCKBROKER_ADDRESS": broker.address})

        def run(*command, cwd=tmp_path):
            return subprocess.check_output(command, cwd=cwd, env=variables, text=True)

        run("npm", "pack", "--silent", "--pack-destination", tmp_path, cwd=PACKAGE)
        run("npm", "init", "--yes")
        run("npm", "install", "--ignore-scripts", next(tmp_path.glob("lockbroker-*.tgz")))
        return run

    @pytest.mark.parametrize("version", [5, 7])
    def test_typescript(self, run, tmp_path, version):
        run("npm", "install", "--ignore-scripts", f"typescript@{version}", "@types/node@20")
        (tmp_path / "main.ts").write_text(TYPESCRIPT)
        for module in ("commonjs", "node16"):
            options = ["--strict", "--target", "es2022", "--types", "node", "--module", module]
            run("node_modules/.bin/tsc", *options, "main.ts")
            assert int(run("node", "main.js")) > 0

    @pytest.mark.parametrize("version", [29, 30])
    def test_jest(self, run, tmp_path, version):
        run("npm", "install", "--ignore-scripts", f"jest@{version}")
        (tmp_path / "lock.test.js").write_text(JEST)
        assert json.loads(run("node_modules/.bin/jest", "--json"))["numPassedTests"] == 1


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
