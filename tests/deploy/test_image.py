"""The Dockerfile's steps, run without a container engine: each stage is a chroot."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.deploy.programs import inside, run, serving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600), pytest.mark.xdist_group("builds")]


@dataclass
class Stage:
    root: Path
    workdir: str = "/"
    user: str = "0:0"
    env: dict = field(default_factory=dict)
    entrypoint: list = field(default_factory=list)

    def path(self, path):
        return self.root / Path(self.workdir, path).relative_to("/")


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    run("cp", "--archive", "--no-target-directory", source, target)


def build_context(checkout, folder):
    """Only what the ignore file lets through."""
    everything, *exceptions = (
        (checkout / "deploy/image/Dockerfile.dockerignore").read_text().split()
    )
    assert everything == "*"
    for path in (line.removeprefix("!") for line in exceptions):
        copy(checkout / path, folder / path)
    return folder


def build_image(context, bases):
    """Follows the Dockerfile, given the root folder of each base image. Returns the last stage."""
    text = (context / "deploy/image/Dockerfile").read_text().replace("\\\n", "")
    stages = {}
    for line in text.splitlines():
        match line.split():
            case [] | ["#", *_]:
                pass
            case ["FROM", base, *alias]:
                stage = stages[alias[-1] if alias else base] = Stage(bases[base])
            case ["WORKDIR", folder]:
                stage.workdir = folder
            case ["COPY", source, target]:
                copy(context / source, stage.path(target))
            case ["COPY", origin, source, target]:
                copy(stages[origin.removeprefix("--from=")].path(source), stage.path(target))
            case ["RUN", *_]:
                shell = ("env", f"--chdir={stage.workdir}", "sh", "-c", line.removeprefix("RUN"))
                run(*inside(stage.root, *shell, env=stage.env, user=stage.user))
            case ["USER", user]:
                stage.user = user
            case ["ENV", assignment]:
                stage.env.update([assignment.split("=")])
            case ["ENTRYPOINT", *_]:
                stage.entrypoint = json.loads(line.removeprefix("ENTRYPOINT"))
            case _:
                pytest.fail(f"this test cannot follow: {line}")
    return stage


@pytest.mark.toolchain("debootstrap")
def test_the_image_takes_a_lock_without_root_on_a_read_only_file_system(
    own, redis, clone, debian, tmp_path, name
):
    context = build_context(clone(), tmp_path / "context")
    image = build_image(context, {"debian:12-slim": debian, "scratch": tmp_path / "image"})
    megabytes = int(run("du", "--summarize", "--block-size=1M", image.root).split()[0])
    print(f"the image's files take {megabytes} MiB")
    assert megabytes < 60
    assert image.entrypoint == ["lockbroker"]
    assert not image.user.startswith("0")

    def in_image(*command, env):
        return inside(image.root, *command, env=image.env | env, user=image.user, read_only=True)

    env = serving(own, redis, in_image)
    run(*in_image("lockctl", "acquire", name, "--lease", "60s", env=env))
    assert redis.client.exists(name)
