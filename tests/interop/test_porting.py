"""The table "From Redisson's calls" in docs/migrating.md, against the real Redisson."""

import re
import subprocess

import pytest

from tests.clients.driver import BUILT, needs
from tests.clients.maven import QUICK_START
from tests.support import ROOT, Broker, environment

pytestmark = [needs("java"), pytest.mark.slow]

MANUAL = (ROOT / "docs/migrating.md").read_text()
PROGRAMS = ROOT / "tests/interop/porting"
OURS = BUILT / "java/classpath"
REDISSON = ROOT / "tests/interop/java/target/classpath"


@pytest.fixture
def broker(own, redis):
    return own(Broker(redis, lease=None))


@pytest.fixture
def run(tmp_path, broker):
    def run(source, classpath, *arguments):
        (tmp_path / "Main.java").write_text(source)
        java = ["java", *QUICK_START, "-ea", "-cp", classpath.read_text().strip()]
        variables = environment({"LOCKBROKER_ADDRESS": broker.address})
        subprocess.run([*java, tmp_path / "Main.java", *arguments], env=variables, check=True)

    return run


def ported(source):
    """Changes the imports, the types as the table's first row says, and how the client is made."""
    types = re.findall(r"`(\w+)`", re.search(r"\| `RedissonClient`.*", MANUAL)[0])
    half = len(types) // 2
    for theirs, ours in zip(types[:half], types[half:], strict=True):
        source = re.sub(rf"\b{theirs}\b", ours, source)
    source = re.sub(r"(import org\.redisson.*\n)+", "import lockbroker.*;\n", source)
    return re.sub(r"(?s)Config config.*?create\(config\)", "return LockClient.create()", source)


def test_a_service_behaves_the_same_once_it_is_ported(run, redis):
    service = (PROGRAMS / "Service.java").read_text()
    run(service, REDISSON, redis.address)
    run(ported(service), OURS, "unused")


def test_the_replacements_do_what_the_table_says(run, broker):
    limit = re.search(r"(?s)### A rate limit.*?```java\n(.*?)```", MANUAL)[1]
    program = (PROGRAMS / "Replacements.java").read_text()
    run(program.replace("// The manual's rate limit goes here.", limit), OURS)
    assert broker.inspect("rate:sms").holder_count == 10
