"""Lost replies, cancels and stalls orphan nothing."""

import random
import time

import grpc
import pytest

from tests.integration.claims import (
    FOREVER,
    LONG_LEASE_MS,
    MODES,
    Unary,
    assert_busy,
    assert_free,
    assert_frees,
    each_call,
    each_mode,
    keys_with,
)
from tests.support import DOWN, UP, Broker, Proxy, RedlockRig, eventually, pb, refused
from tests.support.fixtures import module_redis

pytestmark = pytest.mark.xdist_group("retries")


redis = module_redis()


@pytest.fixture(scope="module")
def shared_proxy(own_for_module, redis):
    return own_for_module(Proxy(redis))


@pytest.fixture
def proxy(shared_proxy, broker):
    broker.wait_ready()
    yield shared_proxy
    shared_proxy.heal()


@pytest.fixture(scope="module")
def broker(own_for_module, shared_proxy):
    return own_for_module(Broker(shared_proxy, lease=None))


@each_call
@each_mode
def test_an_acquire_whose_reply_is_lost_holds_once(claims, proxy, broker, name, call, mode):
    dropped = proxy.drop_reply(name)
    held = claims.take(broker, name, call, lease_ms=LONG_LEASE_MS, **mode)
    assert dropped.is_set()
    assert [holder.fence for holder in broker.inspect(name).holders] == [held.grant.fence]
    assert held.release()
    assert_free(broker, name)


@each_call
@each_mode
def test_a_release_whose_reply_is_lost_frees_only_its_own_hold(
    claims, proxy, broker, name, call, mode
):
    held = claims.take(broker, name, call, **mode)
    waiter = claims.queue(broker, name)
    dropped = proxy.drop_reply(name)
    held.release()
    assert dropped.is_set()
    waiter.granted()
    assert [holder.fence for holder in broker.inspect(name).holders] == [waiter.grant.fence]


@each_call
def test_lost_replies_do_not_miscount_reentry(claims, proxy, broker, name, call):
    outer = claims.take(broker, name, Unary, reentry_key="k")
    dropped = proxy.drop_reply(name)
    inner = claims.take(broker, name, call, reentry_key="k", lease_ms=LONG_LEASE_MS)
    assert dropped.is_set()
    dropped = proxy.drop_reply(name)
    inner.release()
    assert dropped.is_set()
    assert_busy(broker, name)
    assert outer.release()
    assert_free(broker, name)


def test_a_lost_reply_leaves_several_names_held_once(claims, redis, proxy, broker, name):
    dropped = proxy.drop_reply(f"{name}:b")
    held = claims.take(broker, f"{name}:a", Unary, extra_names=[f"{name}:b", f"{name}:c"])
    assert dropped.is_set()
    assert held.release()
    assert keys_with(redis, name) == []


def test_a_renewal_whose_reply_is_lost_is_retried(claims, proxy, broker, name):
    held = claims.take(broker, name, Unary)
    dropped = proxy.drop_reply(name)
    assert broker.renew(held.grant.token).valid_ms > 0
    assert dropped.is_set()


def test_a_load_survives_lost_replies(own, redis, proxy, broker, name):
    dropped = proxy.drop_reply(name)
    token = own(broker.get_or_load(name)).expect("granted").token
    assert dropped.is_set()
    dropped = proxy.drop_reply("the value")
    broker.fill(token, value=b"the value")
    assert dropped.is_set()
    assert keys_with(redis, name) == [name]
    assert redis.client.get(name) == "the value"


def test_thousands_of_random_cancels_on_an_open_stream_leave_every_name_free(
    own, redis, broker, name
):
    chance = random.Random(3)
    session = own(broker.session())
    pending, cancelled = [], []
    for _ in range(200):
        with session.batch():
            for _ in range(15):
                lock, mode = f"{name}:{chance.randrange(40)}", chance.choice([*MODES.values()])
                pending.append(
                    session.acquire(lock, wait_ms=FOREVER, lease_ms=LONG_LEASE_MS, **mode)
                )
            chance.shuffle(pending)
            while pending and chance.random() < 0.94:
                cancelled.append(pending.pop().release())
        time.sleep(chance.uniform(0, 0.002))
    for command in cancelled + [command.release() for command in pending]:
        while command.outcome()[0] != "released":
            pass
    eventually(lambda: not keys_with(redis, name))
    assert broker.status().waiters == 0


@each_call
def test_an_acquire_cancelled_while_redis_stalls_holds_nothing(
    claims, redis, proxy, broker, name, call
):
    proxy.black_hole(UP)
    claim = claims.ask(broker, name, call, lease_ms=LONG_LEASE_MS, wait_ms=FOREVER)
    claim.events.expect_nothing(0.2)
    claim.close()
    eventually(lambda: broker.status().streams == 0)
    proxy.heal()
    assert_free(broker, f"{name}:later")
    eventually(lambda: not keys_with(redis, name))


def test_a_release_cancelled_while_redis_stalls_still_frees_the_lock(claims, proxy, broker, name):
    held = claims.take(broker, name, Unary)
    proxy.drop()
    with refused("DEADLINE_EXCEEDED"):
        broker.stub.Release(pb.ReleaseRequest(token=held.grant.token), timeout=1)
    proxy.heal()
    assert_frees(broker, name)


def test_a_release_that_redis_does_not_confirm_is_unavailable_and_still_retried(
    own, claims, redis, name
):
    proxy = own(Proxy(redis))
    broker = own(Broker(proxy))
    held = claims.take(broker, name, Unary)
    proxy.refuse()
    with refused("UNAVAILABLE"):
        held.release()
    proxy.heal()
    eventually(lambda: not redis.client.exists(name))


def test_an_acquire_that_reaches_redis_after_its_caller_gave_up_holds_nothing(own, redis, name):
    proxy = own(Proxy(redis))
    broker = own(Broker(proxy))
    assert_free(broker, name)
    proxy.black_hole(UP)
    with pytest.raises(grpc.RpcError):
        broker.acquire(name, lease_ms=LONG_LEASE_MS)
    proxy.heal()
    broker.wait_ready()
    eventually(lambda: not redis.client.exists(name))
    assert_frees(broker, name)


def test_calls_recover_from_a_script_flush(claims, redis, broker, name):
    held = claims.take(broker, name)
    waiter = claims.queue(broker, name)
    redis.client.script_flush()
    assert held.release()
    waiter.granted()
    redis.client.script_flush()
    assert broker.inspect(name).holder_count == 1
    redis.client.script_flush()
    broker.invalidate(f"{name}:value")


def test_a_release_reaches_a_redlock_node_that_was_briefly_away(own, claims, name):
    rig = own(RedlockRig())
    proxy = own(Proxy(rig.servers[2]))
    nodes = [rig.servers[0].url, rig.servers[1].url, f"redis://{proxy.address}"]
    broker = own(Broker({"lockbroker.redlock.nodes": nodes}))
    broker.wait_for_log("using Redis", proxy.address)
    held = claims.take(broker, name, Unary)
    eventually(lambda: rig.servers[2].client.exists(name))
    proxy.refuse()
    assert held.release()
    proxy.heal()
    eventually(lambda: not rig.keys(name))


@each_call
@pytest.mark.parametrize("extras", [0, 1], ids=["one name", "two names"])
def test_a_grant_that_comes_back_after_its_max_hold_is_taken_afresh(
    claims, proxy, broker, name, call, extras
):
    proxy.delay(0.7, DOWN)
    claim = claims.ask(
        broker, name, call, extra_names=[f"{name}:2"] * extras, wait_ms=FOREVER, max_hold_ms=500
    )
    claim.events.expect_nothing(0.3 + 0.7 * extras)
    proxy.heal()
    claim.events.expect("granted", timeout=15)
