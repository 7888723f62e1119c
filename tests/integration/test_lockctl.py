"""lockctl's verbs other than `run`, and how it finds its broker."""

import json
import re
import socket

import pytest

from tests.integration.lockctl import (
    BUSY,
    DENIED,
    LOST,
    UNAVAILABLE,
    USAGE,
    Lockctl,
    Terminal,
    lockctl,
)
from tests.support import HOST, Broker, Redis, eventually, free_port
from tests.support.management import Management

pytestmark = pytest.mark.xdist_group("lockctl")

LONG = ("--lease", "1m")


@pytest.fixture
def ctl(shared):
    return lambda *arguments: lockctl(shared.address, *arguments)


def test_a_token_is_acquired_renewed_and_released(ctl, name):
    token = ctl("acquire", name).out.strip()
    assert ctl("acquire", name).code == BUSY
    assert json.loads(ctl("renew", token, "--lease", "1h", "--json").out)["valid_ms"] > 3_000_000
    assert ctl("release", token).code == 0
    assert ctl("release", token).code == LOST
    assert ctl("renew", token).code == LOST
    assert ctl("inspect", name).out == f"{name} is free\n"


@pytest.mark.parametrize(
    "flags",
    [("--shared",), ("--capacity", "5", "--permits", "2"), ("--reentry-key", "mine")],
    ids=["shared", "semaphore", "re-entry"],
)
def test_modes_let_two_in_and_keep_a_writer_out(ctl, name, flags):
    assert [ctl("acquire", name, *LONG, *flags).code for _ in range(2)] == [0, 0]
    assert json.loads(ctl("inspect", name, "--json").out)["holder_count"] == 2
    assert ctl("acquire", name).code == BUSY


def test_several_names_are_all_or_none(ctl, name):
    grant = json.loads(ctl("acquire", f"{name}a", f"{name}b", *LONG, "--json").out)
    assert [*grant["extra_fences"]] == [f"{name}b"]
    assert f"{name}b is held" in ctl("acquire", f"{name}c", f"{name}b").err
    assert ctl("acquire", f"{name}c").code == 0


def test_inspect_and_list_show_holders_and_waiters(own, ctl, shared, name):
    grant = shared.acquire(name, label="first", lease_ms=3_600_000)
    own(shared.hold(name, label="second", wait_ms=-1))
    eventually(lambda: shared.inspect(name).waiter_count)
    heading, holder, waiter = ctl("inspect", name).out.splitlines()[2:]
    assert re.match(rf"holding +exclusive +\S+ +(59m\d*s?|1h) +{grant.fence} ", holder)
    assert heading.index("LABEL") == holder.index("first") == waiter.index("second")
    assert ctl("list", name).out.splitlines()[1].split()[:4] == [name, "exclusive", "1", "1"]
    assert ctl("list", name, "--min-age", "1h").out == ""


def test_names_and_labels_are_neither_escapes_nor_patterns(ctl, name):
    odd, label = f"{name}*[a,b] \x1b[2J\n库", "\x1b]0;title\x07\x9b"
    ctl("acquire", f"{name}-plain", *LONG)
    ctl("acquire", odd, "--label", label, *LONG)
    (listed,) = map(json.loads, ctl("list", f"{name}*", "--json").out.splitlines())
    assert (listed["name"], listed["holders"][0]["label"]) == (odd, label)
    for verb in ("list", "inspect", "top", "acquire", "force-release"):
        done = ctl(verb, odd)
        assert r"\x1b]0;title\x07\u009b" in done.out + done.err
        assert not re.search("[\x1b\x07\x9b]", done.out + done.err)


@pytest.mark.parametrize("verb", ["list", "top", "inspect", "force-release"])
def test_a_pattern_that_finds_nothing_gets_a_hint(ctl, name, verb):
    ctl("acquire", f"{name}:1", *LONG)
    done = ctl(verb, f"{name}:*")
    assert f'not patterns; list the prefix "{name}:"' in done.out + done.err
    done = ctl(verb, f"{name}:2")
    assert "pattern" not in done.out + done.err


@pytest.mark.parametrize(
    ("words", "usage"),
    [
        ("help", "lockctl [OPTIONS] VERB"),
        ("help force-release", "lockctl force-release [OPTIONS] NAME"),
        ("--json help acquire", "lockctl acquire [OPTIONS] NAME..."),
        ("help cache invalidate", "lockctl cache invalidate [OPTIONS] KEY"),
        ("cache help get", "lockctl cache get [OPTIONS] KEY"),
    ],
)
def test_help_explains_and_does_nothing(ctl, shared, words, usage):
    grant = shared.acquire("help", lease_ms=60_000)
    done = ctl(*words.split())
    assert shared.release(grant.token).was_held
    assert done.code == 0
    assert f"Usage: {usage}" in done.out


def test_run_names_its_command_as_the_owner(own, ctl, shared, name):
    running = own(Lockctl(shared.address, "run", name, "--", "/bin/sh", "-c", "echo $PPID; read x"))
    keeper = int(running.stdout.line())
    owner = {"program": "sh", "host": socket.gethostname(), "pid": keeper, "task": "lockctl"}
    assert json.loads(ctl("inspect", name, "--json").out)["holders"][0]["owner"] == owner
    for verb in ("inspect", "list"):
        assert f"sh[{keeper}]@{owner['host']} lockctl  " in ctl(verb, name).out


def test_only_a_sticky_run_is_lent_its_lock(own, redis, name):
    management = Management()
    broker = own(Broker(redis, management))
    for flags, loans in [([], 0), (["--sticky"], 1)]:
        assert lockctl(broker.address, "run", name, *flags, "--", "true").code == 0
        assert management.metrics()["lockbroker_loans_total"] == loans


def test_a_deadlock_is_shown_step_by_step(own, ctl, shared, name):
    sessions = [own(shared.greeted(owner={"program": f"p{n}", "pid": 7})) for n in range(2)]
    for n, session in enumerate(sessions):
        session.acquire(f"{name}{n}", task="t").expect("granted")
    for n, session in enumerate(sessions):
        session.acquire(f"{name}{1 - n}", task="t", wait_ms=-1)
    found = json.loads(eventually(lambda: ctl("deadlocks", "--json").out, interval=0.5))
    steps = {(step["owner"]["program"], step["holds"], step["awaits"]) for step in found["steps"]}
    assert steps == {("p0", f"{name}0", f"{name}1"), ("p1", f"{name}1", f"{name}0")}
    assert re.search(
        rf"^Deadlock.*^p0\[7\] t +{shared.id} +{name}0 +{name}1 ", ctl("deadlocks").out, re.M | re.S
    )


def test_history_has_a_forced_hold(own, ctl, shared, name):
    assert "nothing on record" in ctl("history", name).err
    fence = own(shared.hold(name, label="stuck")).expect("granted").fence
    ctl("force-release", name, "--reason", "hung")
    past = json.loads(eventually(lambda: ctl("history", name, "--json").out, interval=0.2))
    assert (past["name"], past["fence"], past["ending"]) == (name, fence, "forced")
    assert re.search(
        rf"{name} +exclusive .* {fence} +{shared.id} .*stuck +forced", ctl("history").out
    )


def test_top_has_the_busiest_names(ctl, shared, name):
    for _ in range(200):
        shared.release(shared.acquire(name).token)
    [busiest] = json.loads(ctl("top", name, "--busiest", "--json").out)["by_grants"]
    assert busiest["name"] == name
    assert re.search(rf"^BY GRANTS.*\n{name} +{busiest['grants']}\b", ctl("top", name).out, re.M)


def test_brokers_lists_the_fleet(ctl, shared):
    member = json.loads(eventually(lambda: ctl("brokers", "--json").out))
    assert (member["id"], member["lease_ms"]) == (shared.id, 10_000)
    assert ctl("brokers").out.splitlines()[1].split()[:3] == [shared.id, member["version"], "10s"]


def test_watch_prints_each_change(own, shared, name):
    watcher = own(Lockctl(shared.address, "watch", name))
    assert watcher.stdout.line().endswith("free")
    grant = shared.acquire(name, label="leader", lease_ms=60_000)
    assert "held by leader" in watcher.stdout.line()
    shared.release(grant.token)
    assert watcher.stdout.line().endswith("free")


def test_force_release_spares_a_holder_with_another_fence(ctl, shared, name):
    fence = shared.acquire(name, label="stuck", lease_ms=60_000).fence
    assert ctl("force-release", name, "--fence", fence - 1).out == "nobody was evicted\n"
    assert "evicted stuck" in ctl("force-release", name, "--fence", fence, "--reason", "hung").out
    shared.wait_for_log(name, "hung")


def test_top_is_live_and_gives_the_terminal_back(own, shared, name):
    terminal = own(Terminal(shared.address))
    terminal.type(f"lockctl top {name} --interval 100ms\n")
    terminal.until("Longest holds: none")
    shared.acquire(name, label="newcomer", lease_ms=60_000)
    terminal.until("newcomer")
    terminal.type("q")
    terminal.until("\x1b[?1049l")
    assert terminal.status() == 0


def test_status_and_health_of_a_ready_broker(ctl, shared):
    assert re.search(r"^state +granting$", ctl("status").out, re.MULTILINE)
    assert re.search(rf"^redis +{HOST}:\d+, database 0$", ctl("status").out, re.MULTILINE)
    status = json.loads(ctl("status", "--json").out)
    assert status["id"] == shared.id
    assert 0 < status["memory_used_bytes"] < status["memory_budget_bytes"]
    assert ctl("health").code == 0


def test_a_broker_without_redis_is_alive_but_not_ready(own):
    broker = own(Broker(own(Redis(start=False)), wait="listening"))
    assert lockctl(broker.address, "health", "--live").code == 0
    assert lockctl(broker.address, "health").code == 1
    assert "not granting" in lockctl(broker.address, "status").out


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["status"], UNAVAILABLE), (["run", "a", "--", "true"], UNAVAILABLE), (["health"], 1)],
)
def test_an_absent_broker_is_named(arguments, code):
    address = f"{HOST}:{free_port()}"
    done = lockctl(address, *arguments)
    assert done.code == code
    assert address in done.err
    assert "is lockbroker running?" in done.err


def test_a_wait_outlasts_a_broker_that_starts_late(own, broker, name):
    broker.kill()
    waiting = own(Lockctl(broker.address, "run", name, "--wait", "1m", "--", "echo", "ran"))
    assert "unavailable" in waiting.stderr.line()
    broker.start()
    assert waiting.finish().out == "ran\n"


def test_a_quiet_period_is_waited_out_even_when_trying_once(own, name):
    broker = own(Broker(own(Redis()), lease=5, wait="listening"))
    eventually(lambda: broker.status().opens_in_ms)
    unary = own(Lockctl(broker.address, "acquire", f"{name}-unary"))
    terminal = own(Terminal(broker.address))
    terminal.type(f"lockctl run {name} -- echo ran\n")
    for text in ("quiet period", "granting in ", "ran"):
        terminal.until(text)
    assert unary.finish().code == 0
    assert unary.err.count("quiet period") == 1


def test_mutual_tls_and_a_token(own, redis, certificates, tmp_path, name):
    settings = {
        "lockbroker.tls.cert": certificates.server.cert,
        "lockbroker.tls.key": certificates.server.key,
        "lockbroker.tls.client-ca": certificates.ca,
        "lockbroker.auth.token": "a-token-for-this-test",
    }
    address = own(Broker(redis, settings, wait="listening")).address
    (tmp_path / "token").write_text("a-token-for-this-test\n")
    token = ("--token-file", tmp_path / "token")
    tls = ("--ca", certificates.ca, "--cert", certificates.client.cert)
    tls += ("--key", certificates.client.key)
    job = ("run", name, "--wait", "30s", "--", "echo", "ran")
    assert lockctl(address, *tls, *token, *job).out == "ran\n"
    assert lockctl(address, *tls, *job).code == DENIED
    assert lockctl(address, *token, "status").code == UNAVAILABLE
    # gRPC would log this failed handshake, and only the user's own setting reaches a command.
    distrustful = ("--ca", certificates.client.cert, "status")
    assert all(
        line.startswith("lockctl: ") for line in lockctl(address, *distrustful).err.splitlines()
    )
    assert "ssl_transport" in lockctl(address, *distrustful, env={"GRPC_VERBOSITY": "INFO"}).err
    assert lockctl(address, *tls, *token, "run", name, "--", "printenv", "GRPC_VERBOSITY").out == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["acquire", "a", "--wait", "30"], "not a duration"),
        (["acquire", "lockbroker:mine"], "lockbroker:"),
        (["run", "a", "echo"], "-- COMMAND"),
        (["aquire", "a"], "did you mean `lockctl acquire`?"),
        (["hlep", "force-release"], "did you mean `lockctl help`?"),
        (["help", "relase"], "did you mean `lockctl release`?"),
        (["invalidate", "k"], "did you mean `lockctl cache invalidate`?"),
        (["acquire", "a", "--wiat=1s"], "did you mean `--wait`?"),
        (["status", "--adress", "b:1"], "did you mean `--address`?"),
        (["status", "--ca", "/no/such.pem"], "cannot read /no/such.pem"),
        (["status", "--address", "http://127.0.0.1"], "host:port"),
    ],
)
def test_bad_input_names_its_cause(ctl, arguments, cause):
    done = ctl(*arguments)
    assert done.code == USAGE
    assert cause in done.err
