"""How the Python client wakes its threads."""

import logging
from concurrent.futures import CancelledError, ThreadPoolExecutor

import lockbroker
from lockbroker import _relay
from tests.support import Broker, Redis, eventually


def test_waits_that_are_cancelled_as_they_are_granted_strand_no_other(own, name):
    redis = own(Redis(opened=True))
    broker = own(Broker(redis))
    client = own(lockbroker.Client(broker.address))

    def read(cancel):
        try:
            client.lock(name, mode="shared").acquire(cancel=cancel).release()
        except CancelledError:
            assert cancel is not None

    with ThreadPoolExecutor(64) as threads:
        for _ in range(10):
            cancellation = lockbroker.Cancellation()
            with client.lock(name):
                readers = [threads.submit(read, cancel) for cancel in [cancellation, None] * 32]
                eventually(lambda: broker.inspect(name).waiter_count == 64, interval=0.01)
            cancellation.cancel()
            for reader in readers:
                reader.result(timeout=30)
    eventually(lambda: not redis.client.exists(name))


def test_a_caller_that_never_passes_on_strands_no_other(own, monkeypatch, name):
    monkeypatch.setattr(_relay.RelayLink, "pass_on", lambda _: None)
    broker = own(Broker(own(Redis(opened=True))))
    client = own(lockbroker.Client(broker.address))
    with ThreadPoolExecutor(8) as threads:
        with client.lock(name):
            readers = [threads.submit(client.lock(name, mode="shared").acquire) for _ in range(8)]
            eventually(lambda: broker.inspect(name).waiter_count == 8)
        assert len({reader.result(timeout=30).fence for reader in readers}) == 8


def test_the_clients_own_thread_does_not_wait_for_itself(own, broker, redis, monkeypatch, name):
    """A log handler runs there, and so may any finalizer."""
    monkeypatch.setattr("lockbroker._sync._LONGEST_END", 600)
    client = own(lockbroker.Client(broker.address))
    other = client.lock(f"{name}:other", lease=120).acquire()
    handler = logging.Handler()
    handler.emit = lambda _: other.release()
    monkeypatch.setattr(logging.getLogger("lockbroker"), "handlers", [handler])
    client.lock(name).acquire()
    broker.force_release(name)
    eventually(lambda: not redis.client.exists(other.name))
