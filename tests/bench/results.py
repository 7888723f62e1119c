"""The saved results, one for each row, and the machine that they come from."""

import json
import os
import re
import subprocess
from dataclasses import asdict
from pathlib import Path

from tests.bench.model import Result
from tests.support.redis_server import PROGRAM


def load(path: Path) -> dict[str, Result]:
    saved = json.loads(path.read_text()) if path.exists() else {}
    return {name: Result(**fields) for name, fields in saved.items()}


def save(path: Path, name: str, result: Result) -> None:
    """Replaces that row's result and keeps the others."""
    merged = {row: asdict(each) for row, each in (load(path) | {name: result}).items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_suffix(".new")
    scratch.write_text(json.dumps(merged, indent=1))
    scratch.replace(path)


def machine() -> str:
    def find(pattern: str, text: str) -> str:
        match = re.search(pattern, text)
        return match[1] if match else "unknown"

    def output(*command: str) -> str:
        english = os.environ | {"LC_ALL": "C"}
        return subprocess.check_output(command, text=True, env=english)

    processor = output("lscpu")
    model = find(r"Model name:\s*(.*)", processor)
    kind = "virtual cores" if "Hypervisor vendor" in processor else "cores"
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    linux = find(r"(\d+\.\d+)", os.uname().release)
    redis = find(r"v=(\S+)", output(PROGRAM, "--version"))
    cores = len(os.sched_getaffinity(0))
    return f"{cores} {kind} ({model}), {gibibytes:.0f} GiB, Linux {linux}, Redis {redis}"
