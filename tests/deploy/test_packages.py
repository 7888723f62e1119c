"""What a build from a git URL installs and packages works once the checkout is gone."""

import functools
import shutil

import pytest

from tests.deploy.programs import inside, run, serving
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600), pytest.mark.xdist_group("builds")]


@pytest.fixture(scope="module")
def built(clone, tmp_path_factory):
    """A folder with `prefix`, from cmake --install, and `packages`."""
    source, folder = clone(), tmp_path_factory.mktemp("built")
    run(source / "dev", "package")
    run("cmake", "--install", source / "build/release", "--prefix", folder / "prefix")
    shutil.move(source / "build/release/packages", folder)
    shutil.rmtree(source)
    return folder


def test_the_installed_programs_take_a_lock(own, redis, built):
    def installed(program, *arguments, env):
        variables = (f"{name}={value}" for name, value in env.items())
        return ["env", *variables, built / "prefix/bin" / program, *arguments]

    env = serving(own, redis, installed)
    assert int(run(*installed("lockctl", "run", "demo", "--", "printenv", "LOCK_FENCE", env=env)))


def test_another_cmake_project_links_the_installed_client(broker, built, tmp_path):
    project = ROOT / "tests/deploy/consumer"
    run("cmake", "-S", project, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={built}/prefix")
    run("cmake", "--build", tmp_path)
    assert int(run(tmp_path / "consumer", env={"LOCKBROKER_ADDRESS": broker.address})) > 0


@pytest.mark.toolchain("debootstrap")
def test_the_packages_bring_all_they_need_to_a_fresh_debian(own, redis, built, debian):
    in_debian = functools.partial(inside, debian)

    def install(package, *others):
        [file] = (built / "packages").glob(f"{package}_*.deb")
        shutil.copy(file, debian)
        apt = ("apt-get", "install", "--yes", "--no-install-recommends")
        run(*in_debian(*apt, f"/{file.name}", *others))

    install("lockbroker")
    assert (debian / "usr/lib/systemd/system/lockbroker.service").is_file()
    assert len([*(built / "packages").glob("lockbroker-*-linux-*.tar.gz")]) == 1
    for program in ("lockbroker", "lockctl"):
        for file in (
            f"man/man1/{program}.1",
            f"bash-completion/completions/{program}",
            f"zsh/vendor-completions/_{program}",
            f"fish/vendor_completions.d/{program}.fish",
        ):
            assert program in (debian / "usr/share" / file).read_text()
    example = "/usr/share/lockbroker/config/application.yml"
    assert "lockbroker.lease" in run(
        *in_debian("lockbroker", "--check-config", "--config", example)
    )
    env = serving(own, redis, in_debian)
    assert int(run(*in_debian("lockctl", "run", "demo", "--", "printenv", "LOCK_FENCE", env=env)))

    install("liblockbroker-dev", "cmake", "g++", "make")
    shutil.copytree(ROOT / "tests/deploy/consumer", debian / "consumer")
    run(*in_debian("sh", "-c", "cmake -S /consumer -B /build && cmake --build /build"))
    assert int(run(*in_debian("/build/consumer", env=env))) > 0
