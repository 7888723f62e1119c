"""The Java, Go and C++ pages: installing from a git URL, their tests and their tracing."""

import os
import re
import shutil
import subprocess

import pytest

from tests.clients.driver import needs
from tests.clients.maven import maven, write_pom
from tests.clients.snippets import snippet
from tests.support import ROOT, environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.toolchain("git")]

JAVA_DEPENDENCIES = [
    "lockbroker:lockbroker-client:0.2.0",
    "org.junit.platform:junit-platform-console-standalone:6.1.3",
    "io.opentelemetry:opentelemetry-sdk:1.49.0",
    "io.opentelemetry:opentelemetry-sdk-testing:1.49.0",
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A folder with a git repository of the clients."""
    repository = tmp_path_factory.mktemp("server") / "lockbroker.git"
    for folder in ("client/cpp", "client/go", "client/java", "common", "proto"):
        shutil.copytree(ROOT / folder, repository / folder, ignore=shutil.ignore_patterns("target"))
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "--quiet", "--initial-branch", "main"], check=True)
    subprocess.run([*git, "add", "."], check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Add"], check=True)
    return repository.parent


@pytest.fixture
def shell(server, broker, tmp_path):
    """Runs a script, whose git finds that repository at the manual's URL. Returns its output."""
    variables = {
        "LOCKBROKER_ADDRESS": broker.address,
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{server.as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://git.example.com/",
        "GIT_ALLOW_PROTOCOL": "file:https",
    }

    def run(script, cwd=tmp_path):
        result = subprocess.run(
            ["sh", "-ec", script], cwd=cwd, env=environment(variables), capture_output=True
        )
        output = (result.stdout + result.stderr).decode()
        assert result.returncode == 0, output[-6000:]
        return output

    return run


@needs("java")
@pytest.mark.xdist_group("java-artifacts")
def test_java(shell, tmp_path):
    shell(snippet("java.md", "Installing"))
    write_pom(tmp_path, *JAVA_DEPENDENCIES)
    maven(tmp_path, copy_jars=True)
    (tmp_path / "CheckoutTest.java").write_text(snippet("java.md", "Testing your code"))
    (tmp_path / "LockSpans.java").write_text(snippet("java.md", "Tracing and metrics"))
    shutil.copy(ROOT / "tests/clients/manuals/LockSpansTest.java", tmp_path)
    output = shell("""
        javac -cp 'jars/*' *.java
        java -cp '.:jars/*' org.junit.platform.console.ConsoleLauncher execute \\
            --select-class=CheckoutTest --select-class=LockSpansTest""")
    assert " 2 tests successful" in output


@needs("go")
def test_go(shell, tmp_path):
    (tmp_path / "main.go").write_text(snippet("go.md", "Taking a lock"))
    (tmp_path / "main_test.go").write_text(snippet("go.md", "Testing your code"))
    output = shell(f"go mod init application\n{snippet('go.md', 'Installing')}go test -v")
    assert "--- PASS: TestBusyAndLost" in output


@needs("go")
def test_gos_opentelemetry_example(shell):
    assert "--- PASS" in shell("go test -v", cwd=ROOT / "client/go/examples/tracing")


@pytest.fixture
def run_cpp(shell, tmp_path):
    """Builds and runs a program that takes the client from git."""

    def run(source, more_cmake=""):
        (tmp_path / "main.cc").write_text(source)
        (tmp_path / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.25)\n"
            "project(app LANGUAGES CXX)\n"
            "add_executable(app main.cc)\n" + snippet("cpp.md", "Installing from git") + more_cmake
        )
        return shell("cmake -B build; cmake --build build; build/app")

    return run


def test_cpp(run_cpp):
    assert "lost the lock test:lost" in run_cpp(snippet("cpp.md", "Testing your code"))


@pytest.mark.skipif(
    "OPENTELEMETRY_CPP" not in os.environ,
    reason="Debian 12 has no opentelemetry-cpp: set OPENTELEMETRY_CPP to where it is installed",
)
def test_cpps_opentelemetry_example(run_cpp):
    output = run_cpp(
        snippet("cpp.md", "Tracing and metrics")
        + (ROOT / "tests/clients/manuals/lock_spans_main.inc").read_text(),
        "find_package(opentelemetry-cpp REQUIRED PATHS $ENV{OPENTELEMETRY_CPP})\n"
        "target_link_libraries(app PRIVATE opentelemetry-cpp::trace)\n",
    )
    assert re.findall("^child: (.*)", output, re.MULTILINE) == [
        "lock.wait traced ok",
        "lock.wait traced error",
        "lock.hold traced ok",
    ]
