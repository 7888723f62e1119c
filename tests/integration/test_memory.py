"""The memory budget. Each burst meets a broker with a quiet client, and its peak is measured."""

import contextlib
import itertools
import re
import resource
import socket
from pathlib import Path

import grpc
import pytest

from tests.integration.lockctl import Lockctl
from tests.support import HOST, Broker, Client, eventually, pb, refused
from tests.support.management import Management
from tests.support.memory import (
    CGROUP,
    MIB,
    OUT_OF_MEMORY,
    Cap,
    RawSession,
    batch,
    outcomes,
    raw,
    statuses,
)
from tests.support.streams import take

EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]
CAP = 256 * MIB
VALUE = b"v" * 3 * MIB
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"  # and empty SETTINGS


def start(own, redis, budget, *settings):
    broker = own(Broker(redis, {"lockbroker.limits.memory": budget}, *settings, lease=None))
    if broker.status().memory_used_bytes < MIB // 8:
        pytest.skip("a sanitizer's allocator is not measured")
    return broker


def start_capped(own, redis):
    """Where no cgroup may be made, it only has the budget that such a cap would give it."""
    if not CGROUP:
        return start(own, redis, CAP * 3 // 5)
    broker = own(Broker(redis, lease=None, launcher=own(Cap(CAP)).launcher))
    assert broker.status().memory_budget_bytes == CAP // 5 * 3
    return broker


def peak(broker):
    status = Path(f"/proc/{broker.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def acquires(ids, length=1024, **fields):
    return [{"id": id, "acquire": {"name": f"{id}:".ljust(length, "n"), **fields}} for id in ids]


def until_refused(session, commands_for, step=500):
    """Returns how many commands went well."""
    for first in itertools.count(1, step):
        if refusals := session.run(commands_for(range(first, first + step)))[EXHAUSTED]:
            return first - 1 + step - refusals
        assert first < 3_000_000
    return None


def test_past_the_budget_only_new_work_is_refused(own, redis):
    management = Management()
    broker = start(own, redis, "16MB", management)
    session = own(broker.greeted())
    kept, released = take(session, "kept"), take(session, "released")
    fixed = broker.acquire("fixed", lease_ms=60_000)
    greedy = own(RawSession(broker))

    def is_overdrawn():
        status = broker.status()
        return status.memory_used_bytes > status.memory_budget_bytes == 16 * MIB

    # Streams are let in for the sake of resumes, so they keep the broker well past its budget.
    assert until_refused(greedy, acquires) > 2000
    idle = [own(RawSession(broker)) for _ in range(400)]
    eventually(lambda: broker.status().streams == len(idle) + 2)
    assert is_overdrawn()
    for new_work in (
        lambda: broker.acquire("new"),
        lambda: broker.inspect("kept"),
        lambda: broker.hold("new").expect("granted"),
        lambda: session.acquire("new").expect("granted"),
        lambda: session.get_or_load("new").expect("granted"),
    ):
        with refused(*OUT_OF_MEMORY):
            new_work()

    assert released.release().expect("released").was_held
    assert broker.renew(fixed.token).valid_ms > 0
    assert broker.release(fixed.token).was_held
    session.close()
    own(own(Client(broker.address)).greeted(session.key)).again(kept).expect("renewed")
    assert broker.is_serving()
    assert broker.is_serving("liveness")
    metrics = management.metrics()
    assert metrics["lockbroker_memory_used_bytes"] > metrics["lockbroker_memory_budget_bytes"]
    assert metrics["lockbroker_memory_refusals_total"] > 5
    broker.wait_for_log("warning", "lack of memory")

    for stream in (greedy, *idle):
        stream.half_close()
    eventually(lambda: broker.acquire("new"), ignoring=grpc.RpcError)


def test_idle_sessions_leave_their_connection_room_for_a_release(own, redis):
    broker = start(own, redis, "16MB")
    held = broker.acquire("fixed", lease_ms=60_000)
    sessions = [own(RawSession(broker)) for _ in range(1200)]
    with refused(*OUT_OF_MEMORY):
        next(sessions[-1].call)
    assert broker.release(held.token).was_held


def read_one_value(own, broker, readers):
    client = own(Client(broker.address))
    request = pb.GetOrLoadRequest(key="large").SerializeToString()
    calls = [raw(client, "unary_stream", "GetOrLoad")(request) for _ in range(readers)]
    for call in calls:
        assert pb.LoadEvent.FromString(next(call)).cached.value == VALUE


@pytest.mark.parametrize(
    "readers", [40, *(pytest.param(n, marks=pytest.mark.heavy) for n in (300, 3000))]
)
def test_readers_of_one_value_share_it(own, redis, readers):
    broker = start_capped(own, redis)
    redis.client.set("large", VALUE)
    read_one_value(own, broker, readers)
    assert peak(broker) < (100_000_000 if readers <= 300 else CAP)


def test_a_compressed_request_is_refused_unread(broker):
    with refused("UNIMPLEMENTED", "gzip"):
        broker.stub.Acquire(pb.AcquireRequest(name="n" * 900), compression=grpc.Compression.Gzip)


def hold_streams(count):
    def burst(own, broker, _redis):
        hold = raw(own(Client(broker.address)), "unary_stream", "Hold")
        calls = [hold(pb.AcquireRequest(name=f"{i}").SerializeToString()) for i in range(count)]
        counts = outcomes(calls)
        assert set(counts) == {"OK", "RESOURCE_EXHAUSTED"}
        assert counts["OK"] > 5000
        for call in calls:
            call.cancel()

    return burst


def hold_streams_on_many_connections(own, broker, _redis):
    holds = [raw(own(Client(broker.address)), "unary_stream", "Hold") for _ in range(8)]
    requests = [pb.AcquireRequest(name=f"{i}").SerializeToString() for i in range(80_000)]
    calls = [holds[i % len(holds)](request) for i, request in enumerate(requests)]
    counts = outcomes(calls)
    assert set(counts) <= {"OK", "RESOURCE_EXHAUSTED", "UNAVAILABLE"}
    assert counts["OK"] < 20_000
    for call in calls:
        call.cancel()


def holds(length, least, **fields):
    def burst(own, broker, _redis):
        session = own(RawSession(own(Client(broker.address))))
        assert until_refused(session, lambda ids: acquires(ids, length, **fields), 2000) > least
        session.half_close()
        list(session.call)

    return burst


def holds_of_many_names(own, broker, _redis):
    def commands(ids):
        names = {id: [f"{id}:{i}" for i in range(1024)] for id in ids}
        return [
            {"id": id, "acquire": {"name": n[0], "extra_names": n[1:]}} for id, n in names.items()
        ]

    session = own(RawSession(own(Client(broker.address))))
    assert until_refused(session, commands, 50) > 100
    session.half_close()
    list(session.call)


def keep_marks(own, broker, redis):
    session = own(RawSession(own(Client(broker.address))))
    for first in range(1, 1_000_000, 2000):
        ids = range(first, first + 2000)
        refusals = session.run(acquires(ids))[EXHAUSTED]
        session.run([{"id": id, "release": {"keep_ms": 40_000}} for id in ids])
        if refusals:
            return
    raise AssertionError(f"no refusal with {redis.client.dbsize()} keys")


def waiters(own, broker, _redis):
    client = own(Client(broker.address))
    names = [f"{i}:".ljust(1024, "n") for i in range(100)]
    tokens = [client.acquire(name, lease_ms=120_000).token for name in names]
    session = own(RawSession(client))
    for first in range(1, 1_000_000, 2000):
        ids = range(first, first + 2000)
        waits = [{"id": id, "acquire": {"name": names[id % 100], "wait_ms": -1}} for id in ids]
        session.send(batch(waits))
        eventually(lambda: broker.status().waiters >= ids[-1] or "lack of memory" in broker.log)  # noqa: B023
        if "lack of memory" in broker.log:
            break
    assert 20_000 < broker.status().waiters < 900_000
    session.half_close()
    list(session.call)
    for token in tokens:
        assert client.release(token).was_held


def watches(own, broker, _redis):
    watch = raw(own(Client(broker.address)), "unary_stream", "Watch")
    names = (f"{i}:".ljust(1024, "n") for i in range(20_000))
    calls = [watch(pb.InspectRequest(name=name).SerializeToString()) for name in names]
    assert set(outcomes(calls)) == {"OK", "RESOURCE_EXHAUSTED"}
    for call in calls:
        call.cancel()


def connections(own, broker, _redis):
    count = 15_000
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < count + 1000:
        pytest.skip("this host allows too few descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for _ in range(count):
        with contextlib.suppress(ConnectionError):
            own(socket.create_connection((HOST, broker.port))).sendall(HTTP2_GREETING)
    eventually(lambda: "lack of memory" in broker.log)


def deaf_sessions(count, requests):
    def burst(own, broker, redis):
        for key in range(100):
            redis.client.set(f"large:{key}", VALUE)
        sessions = [own(RawSession(own(Client(broker.address)))) for _ in range(count)]
        for index, session in enumerate(sessions):
            for request in requests(index):
                session.send(request)
        eventually(lambda: "lack of memory" in broker.log)

    return burst


def reads(index):
    keys = [f"large:{(index * 5 + id) % 100}" for id in range(20)]
    return [batch([{"id": id, "get_or_load": {"key": key}} for id, key in enumerate(keys)])]


BAD_COMMANDS = b"\x0a\x00" * 65_536


def deaf_readers_of_distinct_values(own, broker, redis):
    for key in range(200):
        redis.client.set(f"large:{key}", f"{key:03}".encode() * MIB)
    get = raw(
        own(Client(broker.address, options={"grpc.http2.bdp_probe": 0})),
        "unary_stream",
        "GetOrLoad",
    )
    calls = [get(pb.GetOrLoadRequest(key=f"large:{key}").SerializeToString()) for key in range(200)]
    eventually(lambda: "lack of memory" in broker.log)
    assert set(outcomes(calls)) == {"OK", "RESOURCE_EXHAUSTED"}


def uploads(method, request, count):
    def burst(own, broker, _redis):
        send = raw(own(Client(broker.address)), "unary_unary", method)
        message = request()
        ends = statuses([send.future(message) for _ in range(count)])
        assert set(ends) <= {"INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "UNAVAILABLE"}
        assert method == "Release" or "UNAVAILABLE" not in ends

    return burst


def holders_upload(own, broker, _redis):
    sessions = [own(RawSession(own(Client(broker.address)))) for _ in range(60)]
    for id, session in enumerate(sessions):
        assert session.run(acquires([id])) == {"granted": 1}
    request = batch([{"id": 100, "fill": {"value": VALUE * 5}}])
    broker.freeze()
    for session in sessions:
        session.send(request)
        session.half_close()
    broker.thaw()
    for session in sessions:
        while outcomes([session.call])["OK"] and not session.call.done():
            pass


def empty_fields(own, broker, _redis):
    session = own(RawSession(own(Client(broker.address))))
    session.send(b"\x0a\x00" * 8_000_000)
    with refused(*OUT_OF_MEMORY):
        next(session.call)
    names = pb.AcquireRequest(extra_names=[""]).SerializeToString() * 8_000_000
    with refused(*OUT_OF_MEMORY):
        raw(broker, "unary_unary", "Acquire")(names)


def clears(own, broker, redis):
    redis.client.mset({f"k:{i}:".ljust(1000, "k"): "v" for i in range(5000)})
    session = own(RawSession(own(Client(broker.address))))
    commands = [{"id": id, "clear": {"prefix": "k:"}} for id in range(500)]
    assert session.run(commands) == {"cleared": 500}
    assert not redis.client.keys("k:*")


def listings(own, broker, _redis):
    client = own(Client(broker.address))
    assert own(RawSession(client)).run(acquires(range(3000))) == {"granted": 3000}
    calls = [client.admin.List(pb.ListRequest()) for _ in range(500)]
    assert outcomes(calls[:20]) == {"OK": 20}
    for call in calls:
        call.cancel()


def fill_of(size):
    return lambda: pb.FillRequest(token="none", value=b"v" * size).SerializeToString()


BURSTS = {
    "20,000 Hold streams": hold_streams(20_000),
    "200,000 Hold streams": hold_streams(200_000),
    "Hold streams on 8 connections": hold_streams_on_many_connections,
    "holds with 1 KiB names": holds(1024, least=50_000),
    "holds with short names": holds(8, least=100_000),
    "holds of many names": holds_of_many_names,
    "sticky holds": holds(1024, least=20_000, sticky=True),
    "keep marks": keep_marks,
    "500 clears": clears,
    "500 listings": listings,
    "waiters": waiters,
    "20,000 Watch streams": watches,
    "15,000 connections": connections,
    "20 deaf Sessions of reads": deaf_sessions(20, reads),
    "200 deaf Sessions of reads": deaf_sessions(200, reads),
    "200 deaf Sessions of faults": deaf_sessions(200, lambda _: [BAD_COMMANDS] * 3),
    "800 deaf Sessions of faults": deaf_sessions(800, lambda _: [BAD_COMMANDS] * 3),
    "deaf readers of distinct values": deaf_readers_of_distinct_values,
    "300 fills at once": uploads("Fill", fill_of(3 * MIB), 300),
    "one fill of 600 MiB": uploads("Fill", fill_of(600 * MIB), 1),
    "large releases": uploads("Release", fill_of(15 * MIB), 60),
    "holders upload at once": holders_upload,
    "empty fields": empty_fields,
}


@pytest.mark.heavy
@pytest.mark.parametrize("burst", BURSTS)
def test_no_burst_passes_the_cap_or_costs_a_quiet_client_its_hold(own, redis, burst):
    broker = start_capped(own, redis)
    quiet = own(Client(broker.address))
    bare = own(quiet.hold("bare"))
    bare.expect("granted")
    # In a process of its own, since making the burst can keep this one from sending heartbeats.
    job = own(Lockctl(broker.address, "run", "job", "--", "sh", "-c", "echo held; read line"))
    job.stdout.until("held")

    with contextlib.ExitStack() as stack:
        BURSTS[burst](stack.enter_context, broker, redis)
    eventually(lambda: broker.memory() < 80 * MIB, 90)
    print(f"peak {peak(broker) // MIB} MiB, then {broker.memory() // MIB} MiB")
    assert peak(broker) < CAP
    bare.expect_nothing()
    assert job.finish(b"\n").code == 0, job.err
    assert quiet.acquire("afterwards").fence > 0
