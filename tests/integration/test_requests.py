"""Malformed requests, limits, and what each status means."""

import queue

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.integration.claims import (
    FOREVER,
    SHARED,
    Hold,
    InSession,
    Unary,
    assert_busy,
    assert_free,
    assert_frees,
    each_call,
    semaphore,
)
from tests.support import Broker, Redis, eventually, pb, refused
from tests.support.fixtures import module_broker, module_redis

pytestmark = pytest.mark.xdist_group("requests")

TOO_LONG = "é" * 513  # limits count bytes
WEEK_MS = 7 * 24 * 3_600_000

MALFORMED = [
    ("name", {"name": ""}),
    ("name", {"name": "lockbroker:master"}),
    ("wait_ms", {"wait_ms": -2}),
    ("lease_ms", {"lease_ms": -1}),
    ("lease_ms", {"lease_ms": 9}),
    ("mode", {"mode": 9}),
    ("capacity", semaphore(0)),
    ("capacity", semaphore(-1)),
    ("capacity", {"capacity": 2}),
    ("permits", semaphore(2, 3)),
    ("permits", semaphore(2, -1)),
    ("permits", {"permits": 2, **SHARED}),
    ("extra_names", {"extra_names": [""]}),
    ("extra_names", {"extra_names": ["lockbroker:1:fence"]}),
    ("max_hold_ms", {"max_hold_ms": -1}),
    ("max_hold_ms", {"max_hold_ms": 9}),
]
OVERSIZED = [
    ("name", {"name": TOO_LONG}),
    ("lease_ms", {"lease_ms": WEEK_MS + 1}),
    ("reentry_key", {"reentry_key": TOO_LONG}),
    ("label", {"label": TOO_LONG}),
    ("extra_names", {"extra_names": [TOO_LONG]}),
    ("extra_names", {"extra_names": [f"n{n}" for n in range(1024)]}),
    ("request_id", {"request_id": TOO_LONG}),
]
REFUSED_ACQUIRES = [("INVALID_ARGUMENT", *case) for case in MALFORMED]
REFUSED_ACQUIRES += [("RESOURCE_EXHAUSTED", *case) for case in OVERSIZED]


redis, broker = module_redis(), module_broker(lease=None)


@pytest.fixture
def limited(own, redis):
    return lambda limit, value: own(
        Broker(redis, {f"lockbroker.limits.{limit}": value}, lease=None)
    )


@pytest.mark.parametrize(("code", "field", "fields"), REFUSED_ACQUIRES)
def test_a_bad_acquire_is_refused_by_its_field(claims, broker, name, code, field, fields):
    for call in (Unary, Hold, InSession):
        with refused(code, field):
            claims.take(broker, call=call, **{"name": name} | fields)
    assert_free(broker, name)


def test_a_bad_command_harms_no_other_in_its_batch(own, redis, broker, name):
    redis.client.rpush(f"{name}:list", "item")
    session = own(broker.session())
    with session.batch():
        good = [session.acquire(f"{name}:first")]
        bad = [
            (code, session.acquire(**{"name": name} | fields))
            for code, _, fields in REFUSED_ACQUIRES
        ]
        good += [session.get_or_load(f"{name}:value")]
        bad += [
            ("INVALID_ARGUMENT", session.command().send()),
            ("INVALID_ARGUMENT", session.get_or_load("")),
            ("INVALID_ARGUMENT", session.command().release(token="nonsense")),
            ("FAILED_PRECONDITION", session.get_or_load(f"{name}:list")),
            ("ABORTED", session.acquire(f"{name}:list")),
        ]
        good += [session.acquire(f"{name}:last")]
    for code, command in bad:
        with refused(code):
            command.next()
    for command in good:
        command.expect("granted")


def test_text_that_is_not_utf8_fails_only_its_own_command(broker, name):
    commands = [{"id": 1, "acquire": {"name": "??"}}, {"id": 2, "acquire": {"name": name}}]
    outbox = queue.SimpleQueue()
    outbox.put(pb.SessionRequest(commands=commands).SerializeToString().replace(b"??", b"\xc3\x28"))
    method = broker.channel.stream_stream(
        "/lockbroker.v1.Broker/Session", None, pb.SessionResponse.FromString
    )
    events = (
        event
        for response in method(iter(outbox.get, None), timeout=30)
        for event in response.events
    )
    bad, good = next(events), next(events)
    outbox.put(None)
    assert (bad.id, bad.failed.code) == (1, grpc.StatusCode.INVALID_ARGUMENT.value[0])
    assert (good.id, good.WhichOneof("kind")) == (2, "granted")


def test_an_id_in_use_is_refused_and_its_hold_goes_on(claims, broker, name):
    held = claims.take(broker, name, InSession)
    with refused("INVALID_ARGUMENT", "id"):
        held.events.send(acquire={"name": f"{name}:second"}).expect("granted")
    assert_free(broker, f"{name}:second")
    assert held.release()


def test_other_calls_name_their_malformed_field(own, claims, broker, name):
    token = claims.take(broker, name).grant.token
    turn = own(broker.get_or_load(f"{name}:value")).expect("granted").token
    cases = [
        ("token", lambda: broker.renew("")),
        ("token", lambda: broker.renew("nonsense")),
        ("token", lambda: broker.release("")),
        ("token", lambda: broker.fill("nonsense")),
        ("lease_ms", lambda: broker.renew(token, lease_ms=-1)),
        ("ttl_ms", lambda: broker.fill(turn, ttl_ms=-2)),
        ("ttl_ms", lambda: broker.put(name, b"v", ttl_ms=-2)),
        ("stale_ms", lambda: broker.put(name, b"v", stale_ms=2**63 - 1)),
        ("stale_ms", lambda: broker.get_or_load(name, stale_ms=-1).next()),
        ("failure", lambda: broker.fill(turn, value=b"v", failure="why")),
        ("prefix", lambda: broker.clear("")),
        ("ttl_ms", lambda: broker.fill(turn, ttl_ms=2**63 - 1)),
        ("absent", lambda: broker.fill(turn, value=b"v", absent=True)),
        ("wait_ms", lambda: broker.get_or_load(name, wait_ms=-2).next()),
        ("min_age_ms", lambda: broker.list(min_age_ms=-1)),
        ("fence", lambda: broker.force_release(name, fence=-1)),
    ]
    for bad in ("", "lockbroker:master"):
        cases += [
            ("name", lambda bad=bad: broker.inspect(bad)),
            ("name", lambda bad=bad: broker.watch(bad).next()),
            ("name", lambda bad=bad: broker.force_release(bad)),
            ("key", lambda bad=bad: broker.get_or_load(bad).next()),
            ("key", lambda bad=bad: broker.invalidate(bad)),
            ("key", lambda bad=bad: broker.get(bad)),
            ("key", lambda bad=bad: broker.put(bad, b"v")),
        ]
    for field, call in cases:
        with refused("INVALID_ARGUMENT", field):
            call()
    for field, call in [
        ("lease_ms", lambda: broker.renew(token, lease_ms=WEEK_MS + 1)),
        ("name", lambda: broker.inspect(TOO_LONG)),
        ("key", lambda: broker.invalidate(TOO_LONG)),
        ("prefix", lambda: broker.list(TOO_LONG)),
        ("reason", lambda: broker.force_release(name, reason=TOO_LONG)),
    ]:
        with refused("RESOURCE_EXHAUSTED", field):
            call()
    assert broker.release(token).was_held


@each_call
@pytest.mark.parametrize(
    ("keep_ms", "code"), [(-1, "INVALID_ARGUMENT"), (WEEK_MS + 1, "RESOURCE_EXHAUSTED")]
)
def test_a_release_whose_keep_is_refused_still_ends_its_hold(
    claims, broker, name, call, keep_ms, code
):
    held = claims.take(broker, name, call)
    with refused(code, "keep_ms"):
        held.release(keep_ms=keep_ms)
    assert_free(broker, name)


def test_a_damaged_token_releases_nothing(claims, broker, name):
    token = claims.take(broker, name, Unary, extra_names=[f"{name}:2"]).grant.token
    for end in range(len(token) // 2):
        try:
            assert not broker.release(token[:end]).was_held
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert broker.release(token).was_held


def test_bytes_that_are_no_request_fail_only_their_call(claims, broker, name):
    held = claims.take(broker, name)
    for junk in (b"\xff\xff\xff", b"\x0a\x02\xc3\x28"):  # no message; a name that is not UTF-8
        with pytest.raises(grpc.RpcError):
            broker.channel.unary_unary("/lockbroker.v1.Broker/Acquire")(junk, timeout=30)
        with pytest.raises(grpc.RpcError):
            next(broker.channel.unary_stream("/lockbroker.v1.Broker/Hold")(junk, timeout=30))
    with pytest.raises(grpc.RpcError):
        next(
            broker.channel.stream_stream("/lockbroker.v1.Broker/Session")(
                iter([b"\xff\xff\xff"]), timeout=30
            )
        )
    assert held.release()


def test_the_largest_requests_are_served(claims, broker, name):
    names = [f"{name}:{n}:".ljust(1024, "x") for n in range(1024)]
    text = "é" * 512
    fields = {
        "label": text,
        "reentry_key": text,
        "request_id": text,
        "lease_ms": WEEK_MS,
        "max_hold_ms": 2**31 - 1,
    }
    held = claims.take(broker, names[0], Unary, extra_names=names[1:], wait_ms=2**31 - 1, **fields)
    assert len(held.grant.extra_fences) == 1023
    assert held.release()
    claims.take(broker, name, **semaphore(2**31 - 1, 2**31 - 1))
    assert_busy(broker, name, **semaphore(2**31 - 1, 2**31 - 1))


@pytest.mark.parametrize(
    ("limit", "value", "field", "within", "beyond"),
    [
        ("name-bytes", 30, "reentry_key", "x" * 30, "x" * 31),
        ("label-bytes", 4, "label", "1234", "12345"),
        ("names", 2, "extra_names", ["b"], ["b", "c"]),
        ("lease", "20s", "lease_ms", 20_000, 20_001),
    ],
)
def test_size_limits_follow_the_settings(
    claims, limited, name, limit, value, field, within, beyond
):
    broker = limited(limit, value)
    with refused("RESOURCE_EXHAUSTED", field, limit):
        claims.take(broker, name, **{field: beyond})
    assert claims.take(broker, name, **{field: within}).release()


def test_a_value_over_the_limit_is_refused_and_passes_the_turn_on(own, limited, name):
    session = own(limited("value-bytes", 10).session())
    loader = session.get_or_load(name)
    loader.expect("granted")
    waiter = session.get_or_load(name, wait_ms=FOREVER)
    with refused("RESOURCE_EXHAUSTED", "value"):
        loader.fill(value=b"x" * 11).expect("filled")
    waiter.expect("granted")
    assert waiter.fill(value=b"x" * 10).expect("filled").stored


def test_a_stored_value_over_the_limit_is_refused(redis, limited, name):
    redis.client.set(name, "x" * 11)
    with refused("RESOURCE_EXHAUSTED", "value-bytes"):
        limited("value-bytes", 10).get_or_load(name).next()


def test_a_batch_over_the_limit_is_refused(own, limited, name):
    session = own(limited("batch", 2).session())
    for size in (2, 3):
        with session.batch():
            commands = [session.acquire(f"{name}:{size}:{n}") for n in range(size)]
        if size == 2:
            assert all(command.expect("granted") for command in commands)
    with refused("RESOURCE_EXHAUSTED", "commands"):
        commands[-1].expect("granted")


@pytest.mark.parametrize("limit", ["streams", "holds"])
def test_a_used_up_limit_refuses_more_until_there_is_room(claims, limited, name, limit):
    broker = limited(limit, 2)
    holds = [claims.take(broker, f"{name}:{n}") for n in range(2)]
    with refused("RESOURCE_EXHAUSTED", limit):
        claims.take(broker, name)
    assert holds[0].release()
    eventually(lambda: claims.take(broker, name), ignoring=grpc.RpcError)


@pytest.mark.parametrize("limit", ["waiters", "queue"])
def test_a_full_queue_refuses_more_until_there_is_room(claims, limited, name, limit):
    broker = limited(limit, 2)
    held = claims.take(broker, name)
    first, second = claims.queue(broker, name), claims.queue(broker, name)
    with refused("RESOURCE_EXHAUSTED", limit):
        claims.take(broker, name, wait_ms=FOREVER)
    held.release()
    first.granted()
    claims.queue(broker, name).close()
    first.release()
    second.granted().release()
    assert_frees(broker, name)


def test_busy_expired_malformed_and_unreachable_each_have_their_status(own, name):
    redis = own(Redis(opened=True))
    broker = own(Broker(redis))
    expired = broker.acquire(name, lease_ms=500).token
    token = broker.acquire(name, wait_ms=FOREVER, lease_ms=60_000).token
    with refused("ABORTED"):
        broker.acquire(name)
    with refused("NOT_FOUND"):
        broker.renew(expired)
    with refused("INVALID_ARGUMENT"):
        broker.acquire("")
    redis.kill()
    calls = [
        broker.stub.Acquire.future(pb.AcquireRequest(name=name)),
        broker.stub.Acquire.future(pb.AcquireRequest(name=name, wait_ms=200)),
        broker.stub.Renew.future(pb.RenewRequest(token=token)),
        broker.stub.Inspect.future(pb.InspectRequest(name=name)),
        broker.stub.Invalidate.future(pb.InvalidateRequest(key=name)),
        broker.admin.ForceRelease.future(pb.ForceReleaseRequest(name=name)),
        broker.stub.Get.future(pb.GetRequest(key=name)),
        broker.stub.Put.future(pb.PutRequest(key=name)),
        broker.stub.Clear.future(pb.ClearRequest(prefix=name)),
    ]
    with refused("UNAVAILABLE"):
        broker.list()
    assert {call.code().name for call in calls} == {"UNAVAILABLE"}


def test_reflection_describes_the_api(broker):
    database = ProtoReflectionDescriptorDatabase(broker.channel)
    assert {"lockbroker.v1.Broker", "lockbroker.v1.Admin", "grpc.health.v1.Health"} <= set(
        database.get_services()
    )
    described = database.FindFileContainingSymbol("lockbroker.v1.Broker")
    assert "AcquireRequest" in [message.name for message in described.message_type]


def test_loads_count_towards_the_limits_on_holds_and_waiters(own, redis, name):
    broker = own(Broker(redis, {"lockbroker.limits": {"holds": 1, "waiters": 2}}, lease=None))
    own(broker.get_or_load(name)).expect("granted")
    with refused("RESOURCE_EXHAUSTED", "limits.holds"):
        broker.get_or_load(f"{name}:2").next()
    for _ in range(2):
        own(broker.get_or_load(name, wait_ms=FOREVER))
    eventually(lambda: broker.status().waiters == 2)
    with refused("RESOURCE_EXHAUSTED", "limits.waiters"):
        broker.get_or_load(name).next()
