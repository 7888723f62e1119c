"""lockctl's verbs other than `run`, and how it finds its broker."""

import json
import re

import pytest

from tests.integration.lockctl import (
    ABSENT,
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

pytestmark = pytest.mark.xdist_group("lockctl")

LONG = ("--lease", "1m")


@pytest.fixture(scope="module")
def shared(own_for_module):
    return own_for_module(Broker(own_for_module(Redis(opened=True)), unix=True, lease=None))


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


def test_the_cache_loads_once_until_it_is_invalidated(ctl, name):
    assert ctl("cache", "get", name, "--", "printf", r"a\0\377").raw == b"a\0\xff"
    assert ctl("cache", "get", name, "--", "false").raw == b"a\0\xff"
    assert ctl("cache", "invalidate", name).code == 0
    assert ctl("cache", "get", name, "--", "printf", "new").out == "new"


def test_a_failed_load_stores_nothing_and_absence_is_remembered(ctl, name):
    get = ("cache", "get", name, "--")
    failed = ctl(*get, "sh", "-c", "echo half; exit 9")
    assert (failed.code, failed.out) == (9, "")
    assert ctl(*get, "yes").code == USAGE
    assert ctl(*get, "sh", "-c", f"exit {ABSENT}").code == ABSENT
    assert ctl(*get, "echo", "late").code == ABSENT


def test_status_and_health_of_a_ready_broker(ctl, shared):
    assert re.search(r"^state +granting$", ctl("status").out, re.MULTILINE)
    assert json.loads(ctl("status", "--json").out)["id"] == shared.id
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
