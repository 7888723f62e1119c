"""The broker's options, and the help, man pages and completion of both programs."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.integration.lockctl import USAGE, Terminal, lockctl
from tests.support import BIN, HOST, Server, environment, free_port

SECRET_URL = "redis://me:hunter2@localhost:1/2"
ON_PATH = {"PATH": f"{BIN}:{os.environ['PATH']}"}


def run(*command, **arguments):
    return subprocess.run(
        command, env=environment(ON_PATH), capture_output=True, text=True, **arguments
    )


def test_options_alone_start_a_broker_whose_password_nobody_sees(own, redis, name):
    redis.open(database=3)
    redis.client.execute_command("ACL SETUSER me on >hunter2 ~* &* +@all")
    address, url = f"{HOST}:{free_port()}", f"redis://me:hunter2@{HOST}:{redis.port}/3"
    broker = own(Server())
    broker._spawn([BIN / "lockbroker", "--listen", address, "--redis", url])
    assert lockctl(address, "acquire", name, "--wait", "30s", "--lease", "1m").code == 0
    assert "db3" in redis.client.info("keyspace")
    assert any(client["user"] == "me" for client in redis.client.client_list())
    shown = Path(f"/proc/{broker.pid}/cmdline").read_text()
    assert f"@{HOST}:{redis.port}/3" in shown
    assert "hunter2" not in shown + broker.log + lockctl(address, "status").out


def test_the_brokers_help_starts_it_without_spring():
    [example] = re.findall(r"lockbroker (--redis \S+)", run("lockbroker", "--help").stdout)
    assert "redis.host=localhost" in run("lockbroker", *example.split(), "--check-config").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--lisen", "a:1"], "unknown option --lisen; did you mean `--listen`?"),
        (["-config", "a.yml"], "did you mean `--config`?"),
        ([f"--reddis={SECRET_URL}"], "did you mean `--redis`?"),
        ([SECRET_URL], "did you mean `--redis`?"),
        (["--config", SECRET_URL], "a URL goes with --redis"),
        (["--listen", f"--redis={SECRET_URL}"], "--listen needs a value"),
        (["--redis"], "--redis needs a value"),
        (["--dev", "--redis", SECRET_URL], "either"),
    ],
)
def test_a_slip_in_the_brokers_options_is_explained(arguments, cause):
    done = run("lockbroker", "--check-config", *arguments)
    assert done.returncode == USAGE
    assert cause in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.toolchain("groff")
@pytest.mark.parametrize("command", ["lockbroker", "lockctl", "lockctl cache get"])
def test_the_man_page_has_all_that_the_help_has(command):
    program, *verbs = command.split()
    source = run(program, "--manual").stdout
    page = run("groff", "-man", "-Tascii", "-P-cbou", "-rLL=999n", "-ww", input=source)
    assert page.stderr == ""
    usage = run(program, *verbs, "--help").stdout
    entries = re.findall(r"^(?:Usage:| ) +(\S.*?)(?:  |$)", usage, re.MULTILINE)
    assert len(entries) > 2
    assert [entry for entry in entries if entry not in page.stdout] in ([], ["help VERB"])


# What is typed before a Tab, and what the line then is.
COMPLETIONS = [
    ("lockctl force-r", "lockctl force-release"),
    ("lockctl -a host:7379 cache inv", "lockctl -a host:7379 cache invalidate"),
    ("lockctl help ins", "lockctl help inspect"),
    ("lockctl run job --gra", "lockctl run job --grace"),
    ("lockctl run job --wait for", "lockctl run job --wait forever"),
    ("lockctl run job --wait=for", "lockctl run job --wait=forever"),
    ("lockctl run job -- sha256s", "lockctl run job -- sha256sum"),
    ("lockctl inspect sta", "lockctl inspect sta"),
    ("lockbroker --lis", "lockbroker --listen"),
    ("lockbroker --config app", "lockbroker --config application.yml"),
    ("lockbroker --config=app", "lockbroker --config=application.yml"),
]
PROGRAMS = ("lockctl", "lockbroker")


@pytest.mark.parametrize(
    "shell",
    ["bash", pytest.param("zsh", marks=[pytest.mark.slow, pytest.mark.toolchain("zsh")])],
)
def test_tab_completes(own, tmp_path, shell):
    (tmp_path / "application.yml").touch()
    terminal = own(Terminal("unix:/no/broker"))
    start = {"bash": "bash --norc", "zsh": "zsh -f"}[shell]
    terminal.type(f"cd {tmp_path}; PS1='$((6 * 7))> ' INPUTRC=/dev/null exec {start}\n")
    if shell == "zsh":
        terminal.type("setopt promptsubst; bindkey -e; autoload compinit; compinit -uD\n")
    terminal.until("42> ")
    for program in PROGRAMS:
        terminal.type(f"source <({program} --completion {shell})\n")
        terminal.until("42> ")
    for typed, completed in COMPLETIONS:
        # Ctrl-A goes to the start of the line, so that the line is printed and not run.
        terminal.type(f"{typed}\t\x01echo got$((1 + 1)) \n")
        terminal.until("got2 ")
        assert terminal.until("\n").strip() == completed
        terminal.until("42> ")


@pytest.mark.slow
@pytest.mark.toolchain("fish")
def test_fish_completes(tmp_path):
    (tmp_path / "application.yml").touch()
    sources = "".join(f"{program} --completion fish | source; " for program in PROGRAMS)
    for typed, completed in COMPLETIONS:
        offers = run("fish", "-c", f"{sources}complete -C '{typed}'", cwd=tmp_path).stdout
        words = [line.split("\t")[0] for line in offers.splitlines()]
        assert words == ([] if typed == completed else [completed.split()[-1]])
