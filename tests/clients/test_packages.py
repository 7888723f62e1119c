"""The Python and Node packages install outside the checkout, and their pages' examples run."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.clients.driver import BUILT, needs
from tests.clients.snippets import snippet
from tests.support import BIN, ROOT, environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
PYTHON_SOURCE = ROOT / "client/python/src"


@pytest.fixture
def run(broker, tmp_path):
    defaults = {
        "LOCKBROKER_ADDRESS": broker.address,
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PYTHONPATH": "",
    }

    def run(*command, cwd=tmp_path, **variables):
        variables = environment(defaults | variables)
        return subprocess.check_output(command, cwd=cwd, env=variables, text=True)

    return run


@pytest.fixture
def sources(tmp_path):
    """A copy of both packages with nothing built, since setuptools builds in place."""
    built = shutil.ignore_patterns("node_modules", "dist")
    for package in ("client/python", "client/node"):
        shutil.copytree(ROOT / package, tmp_path / "repository" / package, ignore=built)
    return tmp_path / "repository"


@pytest.fixture
def git_url(run, sources):
    git = ["git", "-C", sources, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Add the clients")
    run(*git, "tag", "v1")
    return sources.as_uri()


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
def test_python_from_a_git_url(run, git_url):
    install_and_lock(run, f"git+{git_url}@v1#subdirectory=client/python")


@needs("node")
@pytest.mark.toolchain("git")
def test_node_from_a_git_url(run, git_url):
    run("npm", "init", "--yes")
    run("sh", "-ec", snippet("node.md", "Installing"), REPOSITORY_URL=git_url)
    printed = run("node", "--input-type=module", "-e", snippet("node.md", "Taking a lock"))
    assert int(printed.split()[-1]) > 0


@needs("node")
def test_the_npm_package(run, tmp_path):
    run("npm", "pack", "--silent", "--pack-destination", tmp_path, cwd=ROOT / "client/node")
    run("npm", "init", "--yes")
    run("npm", "install", "--silent", "--ignore-scripts", next(tmp_path.glob("lockbroker-*.tgz")))
    (tmp_path / "main.mts").write_text(snippet("node.md", "Taking a lock"))
    tools = ROOT / "client/node/node_modules"
    run(tools / ".bin/tsc", "--strict", "--module", "nodenext", "--types", "node", "main.mts")
    assert int(run("node", "main.mjs").split()[-1]) > 0


# Each follows its page's example, and prints a line for each span of a lock.
PYTHON_TRACES = """
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
with tracer.start_as_current_span("request") as request:
    with client.lock("released"):
        time.sleep(0.1)
    client.lock("lost").acquire()
    client.close()
for span in exporter.get_finished_spans()[:-1]:
    assert span.parent.span_id == request.context.span_id
    print(span.attributes["lock.name"], span.status.description, span.end_time - span.start_time)
"""
NODE_TRACES = """
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import * as sdk from "@opentelemetry/sdk-trace-node";
const exporter = new sdk.InMemorySpanExporter();
new sdk.NodeTracerProvider({ spanProcessors: [new sdk.SimpleSpanProcessor(exporter)] }).register();
const request = await tracer.startActiveSpan("request", async (span) => {
  await client.withLock("released", {}, () => sleep(100));
  await client.lock("lost");
  return span;
});
await client.close();
for (const { attributes, status, duration, parentSpanContext } of exporter.getFinishedSpans()) {
  assert.equal(parentSpanContext.spanId, request.spanContext().spanId);
  console.log(attributes["lock.name"], status.message ?? "None", duration[0] * 1e9 + duration[1]);
}
"""


def check_spans(printed):
    released, lost = (line.rsplit(maxsplit=1) for line in printed.splitlines())
    assert (released[0], lost[0]) == ("released None", "lost the client is closed")
    assert 0.09e9 < int(released[1]) < 60e9


def test_python_s_opentelemetry_example(run):
    run(sys.executable, "-m", "pip", "install", "--quiet", "--target", "otel", "opentelemetry-sdk")
    script = snippet("python.md", "Tracing and metrics") + PYTHON_TRACES
    check_spans(run(sys.executable, "-c", script, PYTHONPATH=f"{PYTHON_SOURCE}:otel"))


@needs("node")
def test_node_s_opentelemetry_example(run, tmp_path):
    run("npm", "init", "--yes")
    run(
        "npm",
        "install",
        "--ignore-scripts",
        "@opentelemetry/api@1",
        "@opentelemetry/sdk-trace-node@2",
    )
    (tmp_path / "node_modules/lockbroker").symlink_to(ROOT / "client/node")
    script = snippet("node.md", "Tracing and metrics") + NODE_TRACES
    check_spans(run("node", "--input-type=module", "-e", script))


def test_python_s_example_of_a_test(run, tmp_path):
    (tmp_path / "test_mine.py").write_text(snippet("python.md", "Testing your code"))
    assert "2 passed" in run(sys.executable, "-m", "pytest", PYTHONPATH=PYTHON_SOURCE)


@needs("node")
def test_node_s_example_of_a_test(run, tmp_path):
    (tmp_path / "mine.test.mjs").write_text(snippet("node.md", "Testing your code"))
    (tmp_path / "node_modules").symlink_to(BUILT / "node/node_modules")
    assert "pass 2" in run("node", "--test")
