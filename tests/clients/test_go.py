"""The Go client's own tests, its manual's code and its example."""

import shutil
import subprocess

import pytest

from tests.clients.driver import BUILT, needs
from tests.clients.snippets import check_bare_hold, snippet
from tests.support import ROOT, Broker, Server, environment, spawn

pytestmark = needs("go")


class Candidate(Server):
    def __init__(self, broker, label):
        super().__init__()
        self._spawn([BUILT / "go/leader", label], {"LOCKBROKER_ADDRESS": broker.address})

    def term(self):
        return int(self.wait_for_log("scheduling in term").split()[-1])


def test_the_library(own, redis):
    broker = own(Broker(redis, lease=None))
    variables = environment({"LOCKBROKER_TEST_ADDRESS": broker.address})
    result = subprocess.run(
        [BUILT / "go/library_test", "-test.v"], env=variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    assert "--- PASS" in result.stdout
    assert "--- SKIP" not in result.stdout


def test_the_bare_stub_snippet(broker, redis):
    variables = {"LOCKBROKER_ADDRESS": broker.address}
    check_bare_hold(
        lambda: spawn([BUILT / "go/bare_hold"], variables, stdout=subprocess.PIPE), broker, redis
    )


def test_the_leader_example_hands_over_when_deposed_and_when_stopped(own, broker):
    alice = own(Candidate(broker, "alice"))
    first_term = alice.term()
    bob = own(Candidate(broker, "bob"))
    bob.wait_for_log("the leader is alice")
    bob.wait_until(lambda: broker.inspect("leader:scheduler").waiter_count)
    assert "scheduling" not in bob.log

    broker.force_release("leader:scheduler")
    alice.wait_for_log("deposed", "force-released")
    assert bob.term() > first_term
    alice.wait_for_log("the leader is bob")

    bob.terminate()
    assert bob.wait() == 0
    alice.wait_until(lambda: alice.log.count("the leader is alice") == 2)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize(("language", "grpc"), [("1.23", "v1.66.2"), ("1.26.0", "v1.85.0")])
def test_an_application_keeps_its_go_and_grpc_versions(broker, tmp_path, language, grpc):
    shutil.copytree(ROOT / "client/go", tmp_path / "module")
    (application := tmp_path / "application").mkdir()
    (application / "main.go").write_text(snippet("go.md", "Taking a lock"))
    variables = environment({"LOCKBROKER_ADDRESS": broker.address})

    def go(*arguments):
        return subprocess.check_output(["go", *arguments], cwd=application, env=variables)

    go("mod", "init", "application")
    go("mod", "edit", "-go", language, "-require", f"google.golang.org/grpc@{grpc}")
    go("mod", "edit", "-replace", "lockbroker=../module")
    go("mod", "tidy")
    versions = go("list", "-m", "-f", "{{.Version}}", "go", "google.golang.org/grpc")
    assert versions.decode().split() == [language, grpc]
    assert int(go("run", ".").split()[-1]) > 0
