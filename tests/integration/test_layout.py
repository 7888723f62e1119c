"""Layout 1, written out byte by byte: every later release must still read it."""

import base64
import time

import pytest

from tests.support import pb, refused

HOLDER, WAITER, NOBODY = b"holder-id-12", b"waiter-id-12", bytes(12)
FENCE = 1_700_000_000_000_000


def numbers(*widths_and_values):
    return b"".join(value.to_bytes(width, "big") for width, value in widths_and_values)


def party(party_id):
    ticket = b"instance" + numbers((6, 1))
    return party_id + ticket + numbers((1, 0), (4, 0), (4, 0)) + NOBODY + numbers((4, 0))


def note(label):
    return numbers((2, 10)) + b"old-broker" + label


def sole_form(now):
    stamp = numbers((7, FENCE), (6, now - 5000))
    return {"sole": party(HOLDER), "note": stamp + note(b"job")}


def full_form(now):
    ends = now + 120_000

    def record(state, fence, party_id, label):
        head = numbers((1, state), (1, 0), (7, fence), (6, now - 5000), (6, ends))
        return head + NOBODY + NOBODY + party(party_id) + note(label)

    counts = numbers((4, 1), (4, 1), (4, 0), (6, 0), (4, 1), (4, 1))
    times = numbers((6, ends), (6, ends), (6, now), (6, 0))
    return {
        "state": counts + WAITER + WAITER + times + numbers((7, 0), (7, 0), (7, 0), (1, 0)),
        b"p" + HOLDER: record(3, FENCE, HOLDER, b"job"),
        b"p" + WAITER: record(1, 0, WAITER, b"next"),
        b"e" + numbers((4, 1)): numbers((6, ends)) + HOLDER,
        b"i" + HOLDER: numbers((4, 1)),
    }


def token(name):
    member = numbers((7, FENCE), (3, len(name))) + name.encode()
    raw = numbers((1, 1)) + HOLDER + numbers((6, 0), (3, 1)) + member
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


@pytest.mark.parametrize(("form", "waiting"), [(sole_form, []), (full_form, ["next"])])
def test_a_lock_and_a_token_of_layout_1_still_work(redis, broker, name, form, waiting):
    redis.client.hset(name, mapping={"mode": "lockbroker:1", **form(int(time.time() * 1000))})
    redis.client.pexpire(name, 120_000)

    state = broker.inspect(name)
    [holder] = state.holders
    assert (holder.fence, holder.label, holder.broker) == (FENCE, "job", "old-broker")
    assert holder.mode == pb.LOCK_MODE_EXCLUSIVE
    assert holder.age_ms >= 5000
    assert [waiter.label for waiter in state.waiters] == waiting
    with refused("ABORTED"):
        broker.acquire(name)
    assert broker.renew(token(name)).valid_ms > 60_000
    assert broker.release(token(name)).was_held
    assert not broker.inspect(name).holders
