"""Helpers for the tests of how the broker uses Redis."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.integration.claims import assert_frees
from tests.support import Closing, eventually


def connections(server, name="lockbroker"):
    """The entries of CLIENT LIST that are a broker's."""
    return [entry for entry in server.client.client_list() if entry["name"] == name]


def calls(server, command):
    return server.client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


def use_every_feature(claims, broker, other, lock, key):
    """Takes both brokers through holding, waiting, watching, listing and cache loading."""
    with other.watch(lock) as watch:
        watch.next()
        held = claims.take(broker, lock)
        eventually(lambda: watch.next().holders)
        waiters = [claims.queue(other, lock) for _ in range(2)]
        held.events.expect("renewed")
        assert [state.name for state in broker.list(lock)] == [lock]
        assert held.release()
        assert waiters[0].granted().release(keep_ms=10)
        waiters[1].granted()
        assert broker.force_release(lock).holders
    assert_frees(broker, lock)

    for fill in ({"value": b"x" * 100_000}, {"absent": True}):
        with broker.get_or_load(key) as loader:
            token = loader.expect("granted").token
            with other.get_or_load(key, wait_ms=30_000) as waiter:
                waiter.expect_nothing(0.1)
                assert broker.fill(token, **fill).stored
                assert waiter.expect("cached").value == fill.get("value", b"")
        broker.invalidate(key)


class Load(Closing):
    """On each broker, a caller for each name, that waits for it and releases it, over and over.

    Closing raises what any of them met: a waiting acquire must never fail.
    """

    def __init__(self, brokers, names):
        self._stopping = threading.Event()
        self._cycles = dict.fromkeys(names, 0)
        self._pool = ThreadPoolExecutor(len(brokers) * len(names))
        self._callers = [
            self._pool.submit(self._cycle, broker, name) for broker in brokers for name in names
        ]

    def _cycle(self, broker, name):
        fence = 0
        while not self._stopping.wait(0.02):
            with broker.hold(name, wait_ms=50_000) as call:
                grant = call.expect("granted", timeout=60)
            assert grant.fence > fence
            fence = grant.fence
            self._cycles[name] += 1

    def await_progress(self):
        before = dict(self._cycles)

        def every_name_was_granted_again():
            for caller in self._callers:
                if caller.done():
                    caller.result()
            return all(self._cycles[name] > count + 2 for name, count in before.items())

        eventually(every_name_was_granted_again)

    def close(self):
        self._stopping.set()
        self._pool.shutdown()
        for caller in self._callers:
            caller.result()
