"""lockctl's cache verbs."""

import json

import pytest

from tests.integration.lockctl import ABSENT, USAGE, Lockctl, lockctl
from tests.support import BIN, eventually

pytestmark = pytest.mark.xdist_group("lockctl")


@pytest.fixture
def cache(shared):
    return lambda *arguments, **more: lockctl(shared.address, "cache", *arguments, **more)


def test_a_value_is_loaded_once_until_it_is_invalidated(cache, name):
    assert cache("get", name, "--", "printf", r"a\0\377").raw == b"a\0\xff"
    assert cache("get", name, "--", "false").raw == b"a\0\xff"
    assert cache("invalidate", name).code == 0
    assert cache("get", name, "--", "printf", "new").out == "new"


def test_a_failed_load_stores_nothing_and_absence_is_remembered(cache, name):
    get = ("get", name, "--")
    failed = cache(*get, "sh", "-c", "echo half; exit 9")
    assert (failed.code, failed.out) == (9, "")
    assert cache(*get, "yes").code == USAGE
    assert cache(*get, "sh", "-c", f"exit {ABSENT}").code == ABSENT
    assert cache(*get, "echo", "late").code == ABSENT


def test_values_are_put_read_and_cleared_by_prefix(cache, name):
    assert cache("get", f"{name}:a").code == ABSENT
    assert cache("put", f"{name}:a", "-", "--ttl", "forever", feed=b"\0\xff").code == 0
    assert cache("put", f"{name}:a", "other", "--if-absent").code == 1
    assert cache("get", f"{name}:a").raw == b"\0\xff"
    assert json.loads(cache("put", f"{name}-b", "spared", "--json").out) == {"stored": True}
    assert "not a pattern" in cache("clear", f"{name}:*").err
    assert cache("clear", "").code == USAGE
    assert cache("clear", f"{name}:").out == "dropped 1 value\n"
    assert cache("get", f"{name}:a").code == ABSENT
    assert cache("get", f"{name}-b").out == "spared"


@pytest.mark.parametrize("words", ["get k --ttl 0s -- echo loaded", "put k v --ttl 0"])
def test_a_ttl_of_zero_is_refused(cache, words):
    done = cache(*words.split())
    assert (done.code, done.out) == (USAGE, "")
    assert "a TTL of zero would keep nothing" in done.err


def test_a_stale_value_is_served_during_its_reload_and_after_that_fails(own, cache, shared, name):
    cache("put", name, "old", "--ttl", "1ms", "--stale", "1h")
    eventually(lambda: cache("get", name).code == ABSENT)
    get = ("get", name, "--stale", "1h", "--")
    script = "echo loading >&2; read line; exit 3"
    reloader = own(Lockctl(shared.address, "cache", *get, "sh", "-c", script))
    reloader.stderr.until("loading")
    assert cache(*get, "echo", "second").out == "old"
    reloader.finish(b"\n")
    assert (reloader.code, reloader.out) == (0, "old")
    assert "sh failed with status 3" in reloader.err


def test_waiters_hear_why_the_loaders_failed_but_not_their_arguments(own, shared, name):
    first = own(shared.get_or_load(name))
    token = first.expect("granted").token
    get = ("cache", "get", name, "--wait", "forever", "--", "sh", "-c", "exit 3 # hunter2")
    callers = [own(Lockctl(shared.address, *get)) for _ in range(2)]
    eventually(lambda: shared.status().waiters == 2)
    shared.fill(token, failure="the first one failed")
    waiter, heir = sorted((caller.finish() for caller in callers), key=lambda done: done.code)
    assert (waiter.code, heir.code) == (1, 3)
    assert "sh failed with status 3" in waiter.err
    assert "hunter2" not in waiter.err


def test_a_value_that_is_too_large_to_store_is_printed(cache, name):
    done = cache("get", name, "--", "head", "-c", 5_000_000, "/dev/zero")
    assert (done.code, len(done.raw)) == (0, 5_000_000)
    assert "not stored" in done.err
    assert cache("get", name).code == ABSENT


def test_a_loader_may_load_another_key_but_not_its_own(cache, name):
    def loading(key):
        return [BIN / "lockctl", "cache", "get", key, "--wait", "forever", "--"]

    done = cache("get", name, "--", *loading(f"{name}-inner"), *loading(name), "true")
    assert done.code == 1
    assert f"the command that loads {name} asked for its own key" in done.err
    assert cache("get", name, "--", *loading(f"{name}-inner"), "printf", "v").out == "v"


def test_what_a_loader_leaves_running_may_ask_for_the_key_later(cache, name):
    inherited = cache("get", name, "--", "printenv", "LOCKCTL_LOADING").out
    later = cache("get", name, "--", "false", env={"LOCKCTL_LOADING": inherited.strip()})
    assert later.out == inherited
