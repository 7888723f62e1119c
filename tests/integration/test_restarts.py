"""Holds through restarts of their brokers and of Redis."""

import time

import pytest

from tests.integration.claims import FOREVER, LONG_LEASE_MS, assert_busy
from tests.support import Broker, Client, Proxy, eventually, pb, refused
from tests.support.streams import clock_ms, take

TOKEN = "a-secret-for-this-test"
REMOTE = {"host": "0.0.0.0", "token": TOKEN, "lease": None}
GUARD = {"lockbroker.auth.token": f"plain-{TOKEN}", "lockbroker.auth.admin-token": TOKEN}


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_a_hold_on_the_default_lease_survives_a_restart(own, redis, name, end):
    broker = own(Broker(redis, {"lockbroker.shutdown-grace": "100ms"}, lease=None))
    first = own(broker.greeted())
    held = take(first, name)
    getattr(broker, end)()
    broker.wait()
    with refused("UNAVAILABLE"):
        held.outcome()  # and no `lost`
    broker.start()

    own(broker.greeted(first.key)).again(held).expect("renewed")
    assert [party.fence for party in broker.inspect(name).holders] == [held.grant.fence]
    assert "lost" not in broker.log


def test_a_local_broker_drains_before_it_leaves_a_hold(own, broker, name):
    held = take(own(broker.greeted()), name)
    broker.terminate()
    broker.wait_for_log("draining")
    held.expect_nothing(broker.lease)
    assert held.release().expect("released").was_held
    assert broker.wait() == 0


def test_a_rolling_restart_behind_one_address_loses_nothing(own, claims, redis, name):
    brokers = [own(Broker(redis, GUARD, **REMOTE)) for _ in range(2)]
    balancer = own(Proxy(brokers[0]))

    def connect(key=None):
        return own(own(Client(balancer.address, token=TOKEN)).greeted(key))

    session = connect()
    held = take(session, name)
    fence = held.grant.fence
    waiter = session.acquire(name, wait_ms=FOREVER)
    eventually(lambda: brokers[0].inspect(name).waiters)

    for old, new in (brokers, reversed(brokers)):
        balancer.target = new
        old.terminate()
        assert session.ended().code().name == "UNAVAILABLE"
        session = connect(session.key)
        held, waiter = session.again(held), session.again(waiter)
        held.expect("renewed")
        assert old.wait(timeout=20) == 0  # well within its shutdown-grace
        state = new.inspect(name)
        assert [(party.fence, party.broker) for party in state.holders] == [(fence, new.id)]
        assert state.waiter_count == 1
        old.start()

    assert held.release().expect("released").was_held
    waiter.expect("granted")


def test_a_client_that_comes_back_to_a_draining_broker_is_served_and_asked_again(
    own, claims, redis, name
):
    broker = own(Broker(redis, GUARD, **REMOTE))
    claims.take(broker, f"{name}:bare")  # it cannot move, so the broker stays
    session = own(broker.greeted())
    held = take(session, name)
    broker.terminate()
    session.ended()

    session = own(broker.greeted(session.key))
    session.again(held).expect("renewed")
    assert "shutting down" in session.ended().details()


def test_a_loaders_turn_survives_a_killed_broker(own, redis, name):
    broker = own(Broker(redis, lease=None))
    first = own(broker.greeted())
    turn = first.get_or_load(name)
    turn.expect("granted")
    broker.restart()

    resumed = own(broker.greeted(first.key)).again(turn)
    resumed.expect("renewed")
    assert resumed.fill(value=b"loaded once").expect("filled").stored
    assert redis.client.get(name) == "loaded once"


class TestWhenRedisHasForgotten:
    @pytest.fixture
    def broker(self, own, redis):
        return own(Broker(redis, lease=None))

    @staticmethod
    def forget(redis, broker):
        """Both restart, so that only the client knows of its holds."""
        broker.kill()
        redis.restart()
        broker.start(wait="listening")
        eventually(lambda: broker.status().opens_in_ms, ignoring=Exception)

    def test_a_hold_that_is_still_valid_is_restored(self, own, redis, broker, name):
        first = own(broker.greeted())
        held = take(first, name, label="job")
        self.forget(redis, broker)

        own(broker.greeted(first.key)).again(held).expect("renewed")
        holders = broker.inspect(name).holders
        assert [(party.fence, party.label) for party in holders] == [(held.grant.fence, "job")]

    def test_a_release_that_keeps_is_restored(self, own, redis, broker, name):
        first = own(broker.greeted())
        held = take(first, name)
        self.forget(redis, broker)

        ended = own(broker.greeted(first.key)).again(held, release={"keep_ms": LONG_LEASE_MS})
        assert ended.expect("released").was_held
        assert [party.kept for party in broker.inspect(name).holders] == [True]

    def test_a_hold_past_its_deadline_is_not(self, own, redis, broker, name):
        first = own(broker.greeted())
        held = take(first, name, lease_ms=LONG_LEASE_MS)
        self.forget(redis, broker)

        held.deadline_ms = clock_ms() - 1
        resumed = own(broker.greeted(first.key)).again(held)
        with pytest.raises(TimeoutError):
            resumed.next(1)
        assert not broker.inspect(name).holders

    def test_a_resume_that_was_held_up_restores_nothing(self, own, redis, broker, name):
        first = own(broker.greeted())
        held = take(first, name)
        self.forget(redis, broker)

        tunnel = own(Proxy(broker))
        second = own(own(Client(tunnel.address)).greeted(first.key))
        tunnel.black_hole()
        held.deadline_ms = clock_ms() + 300
        resumed = second.again(held)
        time.sleep(0.5)
        tunnel.heal()
        with pytest.raises(TimeoutError):
            resumed.next(1)
        assert not broker.inspect(name).holders

    def test_a_restored_hold_yields_to_a_higher_fence(self, own, redis, broker, name):
        sessions = [own(broker.greeted()) for _ in range(2)]
        earlier = take(sessions[0], name)
        broker.force_release(name)
        later = take(sessions[1], name)
        self.forget(redis, broker)

        own(broker.greeted(sessions[1].key)).again(later).expect("renewed")
        lost = own(broker.greeted(sessions[0].key)).again(earlier).expect("lost")
        assert lost.reason == pb.Lost.REASON_GONE
        assert [party.fence for party in broker.inspect(name).holders] == [later.grant.fence]


def test_a_fixed_lease_on_a_session_outlives_it(own, broker, name):
    session = own(broker.greeted())
    command = session.command().send(acquire_fixed={"name": name, "lease_ms": LONG_LEASE_MS})
    grant = command.expect("granted")
    assert grant.valid_ms > LONG_LEASE_MS / 2
    assert session.again(command, resume=False).expect("granted").fence == grant.fence
    session.half_close()
    session.ended()
    assert_busy(broker, name)
    assert broker.release(grant.token).was_held
