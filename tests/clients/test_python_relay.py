"""How the Python client wakes its threads."""

from concurrent.futures import CancelledError, ThreadPoolExecutor
from unittest.mock import Mock

import pytest

import lockbroker
from lockbroker import _relay
from tests.support import Broker, Redis, eventually


@pytest.fixture
def clock(monkeypatch):
    clock = Mock(return_value=0.0)
    monkeypatch.setattr(_relay, "monotonic", clock)
    return clock


@pytest.fixture
def may_write():
    return Mock()


@pytest.fixture
def relay(clock, may_write):
    return _relay.Relay(may_write)


def gates_of_other_threads(relay, count):
    with ThreadPoolExecutor(1) as other:
        return [other.submit(relay.gate).result() for _ in range(count)]


def answer(relay, gates):
    with relay:
        for gate in gates:
            gate.set_result(None)
    return gates


def woken(gates):
    return [index for index, gate in enumerate(gates) if not gate.empty()]


def test_callers_wake_each_other_in_order_and_the_last_lets_the_writer_go(relay, may_write):
    gates = answer(relay, gates_of_other_threads(relay, 2))
    gates += answer(relay, gates_of_other_threads(relay, 2))
    for count in (1, 2, 3):
        assert woken(gates) == list(range(count))
        assert relay.holds_writes
        assert not may_write.called
        relay.pass_on()
    assert len(woken(gates)) == 4
    assert may_write.called
    assert not relay.holds_writes


def test_a_long_relay_lets_a_full_batch_go(relay, may_write):
    answer(relay, gates_of_other_threads(relay, 3 * _relay.EAGER))
    for writes in (1, 2):
        for _ in range(_relay.EAGER):
            assert relay.holds_writes
            relay.pass_on()
        assert may_write.call_count == writes
        assert not relay.holds_writes
        relay.note_write()


def test_a_relay_that_falls_behind_wakes_all(relay, clock):
    gates = answer(relay, gates_of_other_threads(relay, 5))
    clock.return_value = 0.005
    relay.pass_on()
    assert len(woken(gates)) == 5


def test_nobody_waits_for_the_main_thread_or_for_one_that_has_left(relay):
    gone, *rest = gates_of_other_threads(relay, 3)
    relay.leave(gone)
    gates = answer(relay, [relay.gate(), gone, *rest])
    assert woken(gates) == [0, 1, 2]
    relay.leave(rest[0])
    assert len(woken(gates)) == 4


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
    monkeypatch.setattr(_relay.Relay, "pass_on", lambda _: None)
    broker = own(Broker(own(Redis(opened=True))))
    client = own(lockbroker.Client(broker.address))
    with ThreadPoolExecutor(8) as threads:
        with client.lock(name):
            readers = [threads.submit(client.lock(name, mode="shared").acquire) for _ in range(8)]
            eventually(lambda: broker.inspect(name).waiter_count == 8)
        assert len({reader.result(timeout=30).fence for reader in readers}) == 8
