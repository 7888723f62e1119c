"""Maven as a user runs it: outside the checkout, on the artifacts as they are installed."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support import ROOT, environment

QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
COPY_JARS = [
    "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies",
    "-DoutputDirectory=jars",
]


def maven(folder, *goals, copy_jars=False):
    """With `copy_jars`, the project's dependencies end up in its folder `jars`."""
    subprocess.run(
        ["mvn", "--batch-mode", "--quiet", *goals, *(COPY_JARS if copy_jars else [])],
        cwd=folder,
        env=environment({"MAVEN_OPTS": " ".join(QUICK_START)}),
        check=True,
    )


@functools.cache
def install_artifacts():
    """Tests that call it share the xdist group java-artifacts, so that it runs once."""
    with tempfile.TemporaryDirectory() as copy:
        for folder in ("client/java", "proto"):
            ignored = shutil.ignore_patterns("target")
            shutil.copytree(ROOT / folder, Path(copy, folder), ignore=ignored)
        for project in ("client/java", "client/java/shaded", "client/java/spring"):
            maven(Path(copy, project), "install")


def write_pom(folder, *artifacts):
    """A project that depends on each group:artifact:version."""
    tags = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    listed = (f"<dependency>{tags.format(*each.split(':'))}</dependency>" for each in artifacts)
    (folder / "pom.xml").write_text(
        f"<project><modelVersion>4.0.0</modelVersion>{tags.format('example', 'app', 0)}"
        f"<dependencies>{''.join(listed)}</dependencies></project>"
    )
