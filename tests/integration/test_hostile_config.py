"""A file that would blow up is refused within a cap on memory."""

import os
import subprocess

import pytest

from tests.support import BIN

REDIS = "spring.data.redis.host: localhost\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
DOUBLING = "p0: xxxxxxxx\n" + "".join(f"p{n}: ${{p{n - 1}}}${{p{n - 1}}}\n" for n in range(1, 60))


@pytest.mark.skipif("san" in BIN.parent.name, reason="sanitizers reserve terabytes")
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIASES + REDIS + "spring.data.redis.cluster.nodes: *a29\n", "alias"),
        (REDIS + "lockbroker.id: ${one}\none: ${two}\ntwo: ${one}\n", "placeholder"),
        (DOUBLING + REDIS + "lockbroker.id: ${p59}\n", "placeholder"),
    ],
    ids=["alias bomb", "placeholder cycle", "placeholder bomb"],
)
def test_it_is_refused_with_its_cause(tmp_path, text, cause):
    file = tmp_path / "application.yml"
    file.write_text(text)
    command = ["prlimit", f"--data={256 << 20}", BIN / "lockbroker", "--check-config", "-c", file]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=60, env={"PATH": os.defpath}, check=False
    )
    assert done.returncode == os.EX_CONFIG
    assert "application.yml" in done.stderr
    assert cause in done.stderr.replace(str(tmp_path), "")
