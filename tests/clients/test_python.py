"""What is particular to the Python package. conformance/ covers the rest."""

import asyncio
import contextvars
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import lockbroker
from tests.clients.snippets import check_bare_hold, snippet
from tests.support import ROOT, Broker, eventually, free_port, spawn
from tests.support.fixtures import module_broker, module_redis

pytestmark = pytest.mark.xdist_group("python-package")
PACKAGE = ROOT / "client/python"


redis, broker = module_redis(), module_broker(lease=3)


@pytest.fixture
def client(own, broker):
    return own(lockbroker.Client(broker.address))


def python(broker, *arguments):
    variables = {"LOCKBROKER_ADDRESS": broker.address, "PYTHONPATH": PACKAGE / "src"}
    return spawn([sys.executable, *arguments], variables, stdout=subprocess.PIPE, text=True)


def test_the_bare_stub_snippet(broker, redis):
    check_bare_hold(lambda: python(broker, "-c", snippet("python.md", "Bare stubs")), broker, redis)


@pytest.mark.parametrize("heading", ["Taking a lock", "asyncio", "The decorator"])
def test_the_library_snippets(broker, heading):
    process = python(broker, "-c", snippet("python.md", heading))
    assert int(process.communicate(timeout=60)[0].split()[-1]) > 0
    assert process.returncode == 0


def test_the_nightly_job_runs_once_however_the_timers_fall(broker, tmp_path):
    job = [PACKAGE / "examples/nightly_job.py", tmp_path / "report"]
    together = [python(broker, *job) for _ in range(2)]
    outputs = [pod.communicate(timeout=60)[0] for pod in together]
    outputs.append(python(broker, *job).communicate(timeout=60)[0])
    assert sorted(output.split(":")[0].strip() for output in outputs) == ["done", *["skipped"] * 2]
    assert len(job[1].read_text().splitlines()) == 3


def test_leaving_the_block_of_a_lost_hold_raises(client, broker, name):
    with pytest.raises(lockbroker.LostError, match="force"):
        with client.lock(name) as hold:
            broker.force_release(name)
            assert hold.lost.wait(30)
    assert hold.valid_until <= time.monotonic()


def test_an_exception_in_the_block_wins_and_keeps_nobody_out(client, redis, name):
    with pytest.raises(KeyError):
        with client.lock(name, keep=60):
            raise KeyError
    assert not redis.client.exists(name)


def test_a_hold_is_renewed_while_the_application_blocks(client, name):
    with client.lock(name) as hold:
        time.sleep(hold.valid_until - time.monotonic() + 0.3)
        assert hold.valid


def test_a_hold_is_renewed_while_its_event_loop_is_blocked(broker, name):
    async def block_the_loop():
        async with lockbroker.AsyncClient(broker.address) as client, client.lock(name) as hold:
            time.sleep(hold.valid_until - time.monotonic() + 0.3)
            assert hold.valid
            broker.force_release(name)
            await asyncio.to_thread(eventually, lambda: hold.lost.is_set())

    with pytest.raises(lockbroker.LostError, match="force"):
        asyncio.run(block_the_loop())


def test_a_call_that_keeps_the_gil_loses_only_a_hold_that_it_outlasts(broker, name):
    script = f"""
import ctypes, lockbroker
with lockbroker.Client() as client, client.lock("{name}:long", lease=60) as long:
    usual = client.lock("{name}:usual").acquire()
    ctypes.PyDLL(None).sleep({broker.lease + 1})
    print(usual.valid, usual.lost.is_set(), long.lost.is_set())
"""
    process = python(broker, "-c", script)
    assert process.communicate(timeout=60)[0] == "False True False\n"
    assert process.returncode == 0


def test_one_async_client_serves_one_loop_after_another(broker, name):
    client = lockbroker.AsyncClient(broker.address)

    async def lead():
        async with client.campaign(name, "me") as hold:
            assert await client.leader(name) == ("me", hold.fence)
        assert await client.leader(name) is None

    asyncio.run(lead())
    asyncio.run(lead())


def test_a_wrong_token_is_named_even_if_the_stream_ends_during_a_write(own, redis, name):
    guarded = own(Broker(redis, {"lockbroker.auth.token": "the-right-token-for-this-test"}))

    async def try_often():
        async with lockbroker.AsyncClient(guarded.address, token="wrong") as client:
            for _ in range(40):
                with pytest.raises(lockbroker.LockbrokerError) as caught:
                    await client.lock(name, wait=0).acquire()
                assert caught.value.code is grpc.StatusCode.UNAUTHENTICATED

    asyncio.run(try_often())


def test_an_interrupted_wait_leaves_the_queue(broker, name):
    broker.acquire(name, lease_ms=60_000)
    script = f"""
import lockbroker, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    lockbroker.Client().lock({name!r}).acquire()
except KeyboardInterrupt:
    time.sleep(100)
"""
    with python(broker, "-c", script) as process:
        try:
            eventually(lambda: broker.inspect(name).waiter_count)
            process.send_signal(signal.SIGINT)
            eventually(lambda: not broker.inspect(name).waiter_count)
            assert process.poll() is None
        finally:
            process.kill()


def test_an_idle_client_stops_its_threads_and_starts_again(client, monkeypatch, name):
    monkeypatch.setattr("lockbroker._link._IDLE_LIMIT", 0.1)
    others = threading.enumerate()
    for _ in range(2):
        with client.lock(name, wait=0):
            ours = [each for each in threading.enumerate() if each not in others]
        assert ours
        eventually(lambda ours=ours: not any(thread.is_alive() for thread in ours))


def test_large_values_never_break_the_stream(own, redis, name):
    broker = own(Broker(redis, lease=None))  # copying megabytes can block a busy machine's loop
    large = b"x" * (2 << 20)

    async def load(client, key, value):
        async def loader():
            return value

        return await client.get_or_load(f"{name}:{key}", loader)

    async def load_beside_a_hold():
        async with lockbroker.AsyncClient(broker.address) as client, client.lock(name):
            assert await asyncio.gather(*(load(client, n, large) for n in range(9))) == [large] * 9
            assert await load(client, "huge", large * 3) == large * 3
            with pytest.raises(lockbroker.LockbrokerError, match="over 4 MiB"):
                await client.put(name, large * 3)
            assert await load(client, "huge", b"") == b""
            assert await load(client, "huge", b"unused") == b""

    asyncio.run(load_beside_a_hold())
    assert redis.client.strlen(f"{name}:8") == len(large)


def test_bad_arguments_are_refused_at_the_call(client, name):
    for wrong in ({"wait": -1}, {"wait": float("nan")}, {"lease": 1e9}, {"mode": "write"}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            client.lock(name, **wrong)
    with pytest.raises(ValueError, match="at least one name"):
        client.lock([])
    with pytest.raises(TypeError, match="bytes or None"):
        client.get_or_load(name, lambda: "text")
    with pytest.raises(TypeError, match="must be bytes"):
        client.put(name, "text")
    for wrong in ({"ttl": 0.0004}, {"ttl": float("nan")}, {"stale": -1}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            client.get_or_load(name, pytest.fail, **wrong)
    for huge in ({"name": "x" * (5 << 20)}, {"name": name, "label": "x" * (5 << 20)}):
        with pytest.raises(lockbroker.LockbrokerError, match="over 4 MiB"):
            client.lock(**huge)

    with pytest.raises(ValueError, match="host:port"):
        lockbroker.Client("localhost")
    with pytest.raises(ValueError, match="keep"):
        client.lock(name, lease=120).acquire().release(keep=-1)

    lock = client.lock(name, wait=30)
    with lock as hold:
        with pytest.raises(RuntimeError, match="once"):
            lock.acquire()
        assert hold.valid


def test_a_closed_client_refuses_calls(client, name):
    client.close()
    with pytest.raises(lockbroker.LockbrokerError, match="closed") as caught:
        client.lock(name).acquire()
    assert caught.value.code is grpc.StatusCode.CANCELLED


def test_nobody_listening_is_unavailable(name):
    with lockbroker.Client(f"127.0.0.1:{free_port()}") as client:
        with pytest.raises(lockbroker.UnavailableError):
            client.leader(name)
        with pytest.raises(lockbroker.UnavailableError):
            client.get_or_load(name, lambda: b"never")


class TestLoaders:
    def test_cancelled_loaders_are_no_failures(self, broker, name):
        async def cancel_two_in_a_row():
            loaders = asyncio.Queue()

            async def hang():
                loaders.put_nowait(asyncio.current_task())
                await asyncio.Event().wait()

            async with lockbroker.AsyncClient(broker.address) as client:
                loads = [asyncio.create_task(client.get_or_load(name, hang)) for _ in range(3)]
                await asyncio.to_thread(eventually, lambda: broker.status().waiters == 2)
                for _ in loads:
                    (await asyncio.wait_for(loaders.get(), 30)).cancel()
                await asyncio.wait(loads)
                assert all(load.cancelled() for load in loads)

        asyncio.run(cancel_two_in_a_row())

    def test_a_task_that_outlives_its_loader_may_ask_for_the_key(self, broker, name):
        async def load_and_ask_later():
            loaded, spawned = asyncio.Event(), []

            async def later():
                await loaded.wait()
                return await client.get_or_load(name, loader)

            async def loader():
                spawned.append(asyncio.create_task(later()))
                return b"value"

            async with lockbroker.AsyncClient(broker.address) as client:
                await client.get_or_load(name, loader)
                loaded.set()
                return await spawned[0]

        assert asyncio.run(load_and_ask_later()) == b"value"

    def test_a_failure_that_has_no_good_text_still_reaches_its_caller(self, client, name):
        class Unprintable(Exception):
            __str__ = None

        for error in (Unprintable(), OSError("\udc80")):

            def fail(error=error):
                raise error

            with pytest.raises(type(error)) as caught:
                client.get_or_load(name, fail)
            assert caught.value is error


class TestOwners:
    def test_threads_and_tasks_of_one_name_are_told_apart(self, client, broker, name):
        def read_twice():
            threading.current_thread().name = "worker"
            for _ in range(2):
                client.lock(name, mode="shared").acquire()

        async def read():
            await async_client.lock(name, mode="shared").acquire()

        async def read_in_tasks():
            await read()  # the tasks inherit this context
            await asyncio.gather(*(asyncio.create_task(read(), name="worker") for _ in range(2)))
            state = await async_client.inspect(name)
            await async_client.close()
            return state

        for _ in range(2):
            with ThreadPoolExecutor(1) as thread:
                thread.submit(read_twice).result()
        async_client = lockbroker.AsyncClient(broker.address)
        holders = asyncio.run(read_in_tasks()).holders
        tasks = [holder.owner.task for holder in holders]
        assert (len(tasks), len(set(tasks))) == (7, 5)
        assert sum(task.startswith("worker#") for task in tasks) == 6
        assert {(each.mode, each.owner.pid) for each in holders} == {("shared", os.getpid())}


class TestHook:
    def test_each_grant_ends_once_in_the_caller_s_context(self, own, broker, name):
        request, seen = contextvars.ContextVar("request"), []
        client = own(
            lockbroker.Client(broker.address, on_event=lambda e: seen.append((e, request.get())))
        )
        request.set("first")
        with client.lock(name, mode="shared") as first:
            with pytest.raises(lockbroker.BusyError):
                client.lock(name, wait=0).acquire()
            time.sleep(0.05)
        request.set("second")
        with pytest.raises(lockbroker.LostError), client.lock(name) as second:
            broker.force_release(name)
            second.lost.wait(30)
        client.close()
        assert [(e.kind, e.name, e.mode, e.fence, context) for e, context in seen] == [
            ("granted", name, "shared", first.fence, "first"),
            ("released", name, "shared", first.fence, "first"),
            ("granted", name, "exclusive", second.fence, "second"),
            ("lost", name, "exclusive", second.fence, "second"),
        ]
        granted, released, _, lost = (event for event, _ in seen)
        assert released.waited == granted.waited > granted.held == 0
        assert released.held >= 0.05
        assert released.cause is None
        assert "force" in lost.cause

    def test_an_exception_in_it_is_only_logged(self, own, broker, caplog, name):
        client = own(lockbroker.Client(broker.address, on_event=lambda _: 1 / 0))
        with client.lock(name) as hold:
            assert hold.valid
        assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 2


class TestDecorator:
    def test_a_function_runs_under_the_lock_that_its_arguments_name(self, client, redis, name):
        @client.locked(name + ":{{{order}}}:{part}", wait=0)
        def ship(order, part="all"):
            return [key.removeprefix(name) for key in redis.client.keys(f"{name}*")]

        assert (ship(7), ship(part="box", order=8)) == ([":{7}:all"], [":{8}:box"])
        assert ship.__name__ == "ship"
        with client.lock(name + ":{7}:all"), pytest.raises(lockbroker.BusyError):
            ship(7)

    def test_a_coroutine_holds_its_locks_until_it_ends(self, broker, redis, name):
        client, names = lockbroker.AsyncClient(broker.address), [f"{name}:a", f"{name}:b"]

        @client.locked(lambda *accounts: accounts)
        async def transfer(*accounts):
            await asyncio.sleep(0)
            return redis.client.exists(*accounts)

        assert asyncio.run(transfer(*names)) == 2
        assert not redis.client.exists(*names)

    def test_what_it_could_not_protect_is_refused_at_once(self, client):
        def generator():
            yield

        with pytest.raises(TypeError, match="generator"):
            client.locked("job")(generator)
        with pytest.raises(TypeError, match="AsyncClient"):
            client.locked("job")(asyncio.sleep)
        with pytest.raises(TypeError, match="not async"):
            lockbroker.AsyncClient().locked("job")(lambda: None)
        with pytest.raises(ValueError, match="oder.id"):
            client.locked("order:{oder.id}")(lambda order: None)
        with pytest.raises(TypeError, match="timeout"):
            client.locked("job", timeout=3)
