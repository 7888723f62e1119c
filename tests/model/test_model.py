"""Checks the model in protocol.pml with Spin. A failure shows a shortest run that leads to it."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

# One worker runs them all, so that the verifier is built once.
pytestmark = [
    pytest.mark.toolchain("spin", "gcc"),
    pytest.mark.xdist_group("model"),
    pytest.mark.timeout(900),
]

HERE = Path(__file__).parent
SAFEGUARDS, ASSUMPTIONS, FAULTS = (
    names
    for paragraph in (HERE / "switches.pml").read_text().split("\n\n")
    if (names := dict(re.findall(r"^#define (\w+) +(\d+)", paragraph, re.MULTILINE)))
)
DOUBLE_GRANT = "valid==0"

# Leases are in ticks. A further fault, or finer ticks, makes about ten times as many states.
TWO_FAULTS = {"FAULTS": 2, "SHORT": 1, "LONG": 2}
FINE_TICKS = {"FAULTS": 1, "SHORT": 2, "LONG": 4}


@dataclass
class Search:
    report: str
    violated: str  # the assertion, if any
    steps: list[str]  # that lead to it


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")

    def run(*command, env=None):
        return subprocess.run(
            command, cwd=directory, env=env, check=True, text=True, stdout=subprocess.PIPE
        ).stdout

    for source in HERE.glob("*.pml"):
        shutil.copy(source, directory)
    run("spin", "-a", "protocol.pml")
    run("gcc", "-O1", "-w", "-DBFS", "-DSAFETY", "-DNOREDUCE", "-DMEMLIM=4096", "-opan", "pan.c")

    def search(bounds, without="0", grant_after="0"):
        switches = {name: str(value) for name, value in bounds.items()}
        switches |= {"WITHOUT": without, "GRANT_AFTER": grant_after}
        report = run("./pan", "-n", "-w22", env=switches)
        violation = re.search(r"assertion violated (.*) \(at depth", report)
        if not violation:
            return Search(report, "", [])
        replay = run("./pan", "-r", "-S", env=switches)
        return Search(report, violation[1], re.findall(r"^step: (.*)", replay, re.MULTILINE))

    return search


@pytest.mark.parametrize(
    "bounds",
    [
        pytest.param(TWO_FAULTS, id="two-faults"),
        pytest.param(FINE_TICKS, id="fine-ticks"),
        pytest.param({"FAULTS": 2, "SHORT": 2, "LONG": 3}, id="both", marks=pytest.mark.heavy),
        pytest.param(TWO_FAULTS | {"FAULTS": 3}, id="three-faults", marks=pytest.mark.heavy),
    ],
)
def test_no_run_grants_twice(search, bounds):
    found = search(bounds)
    assert not found.violated, "\n".join(found.steps)
    assert "Full statespace search" in found.report
    assert "errors: 0" in found.report
    assert not re.search("not completed|too small|MEMLIM|out of memory", found.report)


@pytest.mark.parametrize("fault", FAULTS)
def test_grants_resume_after(search, fault):
    found = search(TWO_FAULTS, grant_after=FAULTS[fault])
    assert "grant_after" in found.violated, found.report
    assert "GRANTS" in found.steps[-1]


@pytest.mark.parametrize("rule", SAFEGUARDS | ASSUMPTIONS)
def test_a_lock_is_granted_twice_without(search, rule):
    found = search(TWO_FAULTS, without=(SAFEGUARDS | ASSUMPTIONS)[rule])
    print(*found.steps, sep="\n")
    assert DOUBLE_GRANT in found.violated, found.report
    assert sum("GRANTS" in step for step in found.steps) >= 2
