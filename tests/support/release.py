"""The last release's broker and manual, made from git history for the test of upgrades.

`python -m tests.support.release` builds them, unless that has been done.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .process import ROOT

COMMIT = "ba1542a"
FOLDER = ROOT / "build/released" / COMMIT
BROKER = FOLDER / "lockbroker"
REDIS_MANUAL = FOLDER / "redis.md"


def build():
    if BROKER.exists():
        return
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode != 0:
        print(f"This checkout's history lacks {COMMIT}; upgrades go untested.", file=sys.stderr)
        return
    print(f"==> Building the broker of {COMMIT}", file=sys.stderr)
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as name:
        source = Path(name)

        def run(*command, **arguments):
            # Files that have not changed since the release then come from the compiler's cache.
            environment = os.environ | {"CCACHE_BASEDIR": name}
            subprocess.run(command, cwd=source, env=environment, check=True, **arguments)

        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))
        run("tar", "-x", input=archive.stdout)
        run("cmake", "--preset", "release", "-DLOCKBROKER_TESTS=OFF", stdout=subprocess.DEVNULL)
        run("cmake", "--build", "--preset", "release", "--target", "lockbroker", "-j", jobs)
        shutil.copy(source / "docs/redis.md", REDIS_MANUAL)
        (source / "build/release/bin/lockbroker").replace(BROKER)


if __name__ == "__main__":
    build()
