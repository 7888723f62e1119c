"""The manual: its examples run as they are printed, and what it points to exists."""

import os
import re
import subprocess
import sys
import textwrap

import pytest

from tests.integration.lockctl import LOST, Lockctl
from tests.support import BIN, HOST, PATIENCE, ROOT, Broker, eventually, spawn
from tests.support.management import Management

pytestmark = pytest.mark.xdist_group("manual")


def examples(page, heading, language="sh"):
    """The fenced blocks of one language under a heading."""
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return map(textwrap.dedent, re.findall(rf"```{language}\n(.*?) *```", section, re.DOTALL))


def run(*command, cwd=None, **variables):
    """Returns the output of a command that succeeds."""
    variables["PATH"] = f"{BIN}:{os.environ['PATH']}"
    with spawn(command, variables, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = process.communicate(timeout=3 * PATIENCE)[0]
        finally:
            process.kill()
    assert process.returncode == 0, output
    return output


def follow(step, broker, **variables):
    return run("sh", "-ec", step, cwd=broker.folder, LOCKBROKER_ADDRESS=broker.address, **variables)


def test_the_runbook_frees_a_stuck_job(own, shared):
    look, evict = examples("runbook.md", "A job is stuck")
    script = "echo $LOCK_FENCE; read line"
    job = own(Lockctl(shared.address, "run", "nightly-report", "--", "sh", "-c", script))
    fence = job.stdout.line()
    assert re.search(rf"^holding .* {fence} .* sh\[\d+\]@", follow(look, shared), re.M)
    assert re.search(r"^evicted .*forced: .*hung", follow(evict, shared, FENCE=fence), re.S)
    assert job.process.wait(PATIENCE) == LOST


def test_the_runbook_breaks_a_deadlock(own, shared):
    look, evict = examples("runbook.md", "A deadlock")
    orders, billing = (own(shared.greeted(owner={"program": p})) for p in ("orders", "billing"))
    orders.acquire("acct:1", task="worker").expect("granted")
    billing.acquire("acct:2", task="main").expect("granted")
    orders.acquire("acct:2", task="worker", wait_ms=-1)
    blocked = billing.acquire("acct:1", task="main", wait_ms=-1)
    cycle = eventually(lambda: follow(look, shared), interval=0.5)
    assert re.search(r"^billing main .* acct:2 +acct:1 ", cycle, re.M)
    follow(evict, shared)
    blocked.expect("granted")


@pytest.mark.toolchain("curl")
def test_the_runbook_finds_a_slow_lock(own, redis):
    look, measure = examples("runbook.md", "A lock is slow")
    management = Management()
    broker = own(Broker(redis, management))
    broker.acquire("slow", lease_ms=1500)
    broker.release(broker.acquire("slow", wait_ms=-1).token)
    eventually(lambda: re.search(r"slow +exclusive .* released", follow(look, broker)))
    assert re.search(r"^BY GRANTS.*\nslow ", follow(look, broker), re.M)
    trips = follow(measure, broker, MANAGEMENT=f"{HOST}:{management.port}", no_proxy=HOST)
    assert re.search(r"_count [1-9]\d*\n.*_sum ", trips)


def test_the_runbook_sees_a_loss_of_data_through(own, redis, broker):
    look, afterwards = examples("runbook.md", "Redis has failed over")
    hold = own(broker.hold("cut-short"))
    hold.expect("granted")
    redis.kill()
    hold.expect("lost")
    assert re.search(r"^state +not granting", follow(look, broker), re.M)
    redis.restart()
    assert re.search(r"cut-short .* lost", follow(afterwards, broker))
    assert re.search(r"^state +granting", follow(look, broker), re.M)


def test_the_runbook_replaces_a_broker_under_a_job(own, redis):
    check, confirm = examples("runbook.md", "Upgrading")
    broker = own(Broker(redis, lease=30))
    job = own(Lockctl(broker.address, "run", "job", "--", "sh", "-c", "echo on; read line"))
    job.stdout.line()
    assert f"redis.port={redis.port}" in follow(check, broker)
    broker.terminate()
    eventually(lambda: not broker.is_serving())
    broker.terminate()
    broker.wait()
    broker.start("listening")
    eventually(lambda: broker.id in follow(confirm, broker))
    assert job.finish(b"\n").code == 0


def test_the_examples_of_tests_pass(tmp_path):
    for file, heading, language in [
        ("with-broker", "Start a broker", "sh"),
        ("shipping.py", "The code under test", "python"),
        ("test_shipping.py", "The cases to test", "python"),
        ("test.sh", "Shell scripts", "sh"),
    ]:
        [example] = examples("testing.md", heading, language)
        (tmp_path / file).write_text(example)
    with_broker = ("sh", "with-broker")
    client = ROOT / "client/python/src"
    tests = run(*with_broker, sys.executable, "-m", "pytest", cwd=tmp_path, PYTHONPATH=client)
    assert "4 passed" in tests
    assert run(*with_broker, "sh", "test.sh", cwd=tmp_path) == ""


def test_the_design_names_code_that_exists():
    design = (ROOT / "docs/design.md").read_text()
    named = re.findall(r"(?:`([\w:]+)`\s+\()?`(server/[\w/]+\.\w+)`", design)
    assert len(named) > 10
    for symbol, file in named:
        assert symbol in (ROOT / file).read_text(), file


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
