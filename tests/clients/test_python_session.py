"""The rules of the Python client's Session that take too long to show on a real clock."""

import pytest

from lockbroker._errors import unavailable
from lockbroker._session import ASKING, HELD, LOST, Command, Session
from tests.support import pb

DOWN = unavailable("the broker is down")


def answer(session, now, id=0, **event):
    events = [pb.SessionEvent(id=id, **event)]
    session.receive(now, pb.SessionResponse(client_time_ms=round(now * 1000), events=events))


def run_until(session, end):
    """Fires the timer on time."""
    while session.alarm <= end:
        session.tick(session.alarm)


def release(session, now, hold):
    session.end(now, hold, "releaser", pb.SessionCommand(release={}))


@pytest.fixture
def session():
    session = Session()
    answer(session, 0, welcome={"heartbeat_ms": 1000})
    return session


@pytest.fixture
def hold(session):
    """Valid until 9, with 50 s of grace."""
    hold = Command("job", pb.SessionCommand(acquire={"name": "job"}), 0)
    session.start(0, hold, None)
    answer(session, 0, hold.id, granted={"token": "secret", "valid_ms": 9000, "grace_ms": 50_000})
    return hold


def test_a_client_that_keeps_running_gets_no_grace(session, hold):
    run_until(session, 8.9)
    assert hold.state == HELD
    run_until(session, 9)
    assert hold.state == LOST
    assert session.outbox[-1].HasField("abandon")


@pytest.mark.parametrize(("wakes", "lost"), [(20, 25), (57, 59)])
def test_a_stall_is_excused_for_five_seconds_within_the_grace(session, hold, wakes, lost):
    assert session.tick(wakes), "a stall breaks no stream"
    run_until(session, lost - 0.1)
    assert hold.state == HELD
    run_until(session, lost)
    assert hold.state == LOST


def test_no_renewal_revives_a_hold_after_its_grace(session, hold):
    answer(session, 60, hold.id, renewed={"valid_ms": 9000})
    session.tick(60)
    assert hold.state == LOST


@pytest.mark.parametrize(("at", "loss"), [(8, None), (20, "no renewal came in time")])
def test_an_unconfirmed_release_is_a_loss_only_past_the_deadline(session, hold, at, loss):
    session.tick(at)
    release(session, at, hold)
    run_until(session, at + 4.9)
    assert not session.woken
    run_until(session, at + 5)
    assert (session.woken, hold.loss, hold.failure) == (["releaser"], loss, None)


def test_a_release_is_sent_again_for_a_minute(session, hold):
    release(session, 1, hold)
    session.broken(2, DOWN)
    session.broken(60, DOWN)
    answer(session, 60, welcome={"heartbeat_ms": 1000})
    (again,) = session.outbox
    assert (again.WhichOneof("kind"), again.generation) == ("release", 1)
    assert again.resume == pb.Resume(token="secret", deadline_ms=9000)
    session.broken(62, DOWN)
    assert session.commands
    session.broken(62, DOWN)
    assert not session.commands


def test_a_grant_that_ran_out_unread_is_asked_for_again(session):
    waiter = Command("job", pb.SessionCommand(acquire={"name": "job"}), 60)
    session.start(1, waiter, "caller")
    session.outbox.clear()
    stale = pb.SessionEvent(id=waiter.id, granted={"token": "secret", "valid_ms": 9000})
    session.receive(20, pb.SessionResponse(client_time_ms=1000, events=[stale]))
    assert (waiter.state, session.woken) == (ASKING, [])
    (again,) = session.outbox
    assert (again.generation, again.asked_at_ms, again.HasField("resume")) == (1, 1000, False)


def test_a_put_that_has_failed_is_never_sent_again(session):
    put = Command("key", pb.SessionCommand(put={"key": "key"}), 0)
    session.start(1, put, "caller")
    session.broken(2, DOWN)
    session.broken(2, DOWN)
    answer(session, 3, welcome={"heartbeat_ms": 1000})
    assert (put.failure, session.outbox) == (DOWN, [])
