"""A fresh Debian and a fresh clone, so that nothing on this machine can hide a missing step."""

import os
import shutil

import pytest

from tests.deploy.programs import run
from tests.support import ROOT


@pytest.fixture(scope="session")
def debian_base(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("a chroot needs root")
    root = tmp_path_factory.mktemp("debian")
    run("debootstrap", "--variant=minbase", "bookworm", root)
    # As in Debian's container images, installing a package starts no service.
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    yield root
    shutil.rmtree(root)


@pytest.fixture
def debian(debian_base, tmp_path):
    """The root folder of a minimal Debian 12."""
    root = tmp_path / "debian"
    run("cp", "--archive", debian_base, root)
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """`clone()` returns a new clone of what is committed."""

    def clone():
        folder = tmp_path_factory.mktemp("clone")
        run("git", "clone", "--quiet", ROOT.as_uri(), folder)
        return folder

    return clone
