"""What a client does when its broker falls silent."""

import pytest

from tests.clients.driver import Driver
from tests.support import DOWN, Broker, Proxy, eventually

PREFACE_BYTES, HEADER_BYTES = 24, 9  # of HTTP/2
DATA, END_STREAM = 0, 1


def half_closes(sent):
    """Whether these bytes, from the start of a client's connection, end a stream in good order."""
    frames = sent[PREFACE_BYTES:]
    while len(frames) >= HEADER_BYTES:
        if frames[3] == DATA and frames[4] & END_STREAM:
            return True
        frames = frames[HEADER_BYTES + int.from_bytes(frames[:3]) :]
    return False


@pytest.fixture(scope="module")
def lease():
    """Leaves a hold time to move after three heartbeats."""
    return 5


def test_only_closing_the_client_half_closes_a_stream(client, own, broker, rival, name):
    """A half-close frees the holds, and some gRPC libraries send one as they cancel a call."""
    proxy = own(Proxy(broker))
    driver = own(Driver(client, proxy.address))
    hold = driver.held(name)
    holders = [holder.fence for holder in rival.inspect(name).holders]
    earlier = proxy._links.copy()  # a client that was slow to start may have connected again
    proxy.black_hole(DOWN)
    eventually(lambda: proxy._links - earlier)
    proxy.heal()
    driver.held(f"{name}:on-the-next-stream")
    assert hold.is_valid()
    assert [holder.fence for holder in rival.inspect(name).holders] == holders
    assert not any(half_closes(link.sent) for link in earlier)

    later = proxy._links - earlier
    assert driver.finish() == 0
    eventually(lambda: any(half_closes(link.sent) for link in later))


def test_silence_ends_only_the_waits_that_are_over(client, own, redis, rival, lease, name):
    """The next stream reaches a sound broker, which would grant a wait that had not ended."""
    frozen = own(Broker(redis, lease=lease))
    balancer = own(Proxy(frozen))
    driver = own(Driver(client, balancer.address))
    driver.held(f"{name}:warm-up").unlock()
    frozen.freeze()
    balancer.target = rival
    hasty, patient = driver.lock(name, wait=100), driver.lock(f"{name}:patient", wait=60_000)
    hasty.expect("error", "unavailable")
    patient.granted()
    frozen.thaw()
