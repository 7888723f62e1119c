"""One interface to the three calls that take a lock, so that a test can be run through each."""

import itertools

import pytest

from tests.support import Closing, StatusError, eventually, pb
from tests.support.streams import Events

FOREVER = -1
LONG_LEASE_MS = (
    120_000  # outlasts any wait in a test, so a lock that frees was not merely left to expire
)

EXCLUSIVE = {"mode": pb.LOCK_MODE_EXCLUSIVE}
SHARED = {"mode": pb.LOCK_MODE_SHARED}


def semaphore(capacity, permits=0):
    return {"mode": pb.LOCK_MODE_SEMAPHORE, "capacity": capacity, "permits": permits}


MODES = {"exclusive": EXCLUSIVE, "shared": SHARED, "semaphore": semaphore(3, 2)}
each_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


class Claim(Closing):
    """An acquire under way, and then its hold. Closing it cancels the call."""

    def __init__(self, client, events):
        self.client = client
        self.events = events
        self.grant = None

    def granted(self):
        self.grant = self.events.expect("granted")
        return self

    def release(self, **fields):
        """Returns whether it was still held."""
        return self.client.release(self.grant.token, **fields).was_held


class Unary(Claim):
    def __init__(self, client, name, **fields):
        super().__init__(client, Events())
        request = pb.AcquireRequest(name=name, **{"lease_ms": LONG_LEASE_MS} | fields)
        self._call = client.call(client.stub.Acquire.future, request)
        self._call.add_done_callback(self._answer)

    def _answer(self, call):
        failed = call.cancelled() or call.exception()
        self.events.put(
            StatusError(call.code(), call.details())
            if failed
            else pb.HoldEvent(granted=call.result())
        )

    def close(self):
        self._call.cancel()


class Hold(Claim):
    def __init__(self, client, name, **fields):
        super().__init__(client, client.hold(name, **fields))

    def close(self):
        self.events.close()


class InSession(Claim):
    def __init__(self, client, name, **fields):
        self.session = client.session()
        super().__init__(client, self.session.acquire(name, **fields))

    def release(self, **fields):
        return self.events.release(**fields).expect("released").was_held

    def close(self):
        self.session.close()


each_call = pytest.mark.parametrize(
    "call", [Unary, Hold, InSession], ids=["unary", "hold", "session"]
)
each_stream = pytest.mark.parametrize("call", [Hold, InSession], ids=["hold", "session"])


class Claims:
    """Makes claims that end with the test."""

    def __init__(self, own):
        self._own = own
        self._numbers = itertools.count()

    def ask(self, client, name, call=Hold, **fields):
        return self._own(call(client, name, **fields))

    def take(self, client, name, call=Hold, **fields):
        return self.ask(client, name, call, **fields).granted()

    def queue(self, client, name, call=Hold, **fields):
        """Returns a claim that has joined the queue of `name`."""
        fields = {"wait_ms": FOREVER, "label": f"waiter {next(self._numbers)}"} | fields
        before = client.status()
        claim = self.ask(client, name, call, **fields)

        def queued():
            claim.events.expect_nothing()
            if before.topology == "redlock":  # it has no queue in Redis
                return client.status().waiters > before.waiters
            return fields["label"] in labels(client.inspect(name).waiters)

        eventually(queued, interval=0.01)
        return claim


def labels(parties):
    return [party.label for party in parties]


def assert_busy(client, name, **fields):
    with pytest.raises(StatusError, match="ABORTED"), Unary(client, name, **fields) as claim:
        claim.granted()


def assert_free(client, name):
    assert client.release(client.acquire(name).token).was_held


def assert_frees(client, name):
    """Asserts that the lock is free, or becomes so soon."""
    assert client.release(client.acquire(name, wait_ms=30_000).token).was_held


def keys_with(server, text):
    return [key for key in server.client.scan_iter(count=1000) if text in key]
