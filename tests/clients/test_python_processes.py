"""The Python client across forks, under gevent, in signal handlers and on passing event loops."""

import asyncio
import gc
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import lockbroker
from tests.support import PATIENCE, ROOT, eventually, spawn
from tests.support.fixtures import module_broker, module_redis

pytestmark = pytest.mark.xdist_group("python-processes")

GEVENT = "from gevent import monkey; monkey.patch_all()\n"
PRELUDES = {
    "threads": "import lockbroker\n",
    "gevent": GEVENT + "import lockbroker\n",
    "gevent-after-import": "import lockbroker\n" + GEVENT,
}
# Only a release, or proof of the holder's death, frees a lock within a test.
SETTING = """
import asyncio, os, signal, sys, threading, time
client, name = lockbroker.Client(), sys.argv[1]
def lock(name=name, **options): return client.lock(name, lease=120, **options)
def say(*words): os.write(1, f"{' '.join(map(str, words))}\\n".encode())
def wait_for_child(): return os.waitpid(-1, 0)[1]  # under gevent, os.wait() would stop renewals
"""


redis, broker = module_redis(), module_broker(lease=3)


@pytest.fixture(params=PRELUDES)
def start(request, own, broker, name):
    """Runs a script, with threads or with greenlets. Its stdin ends with the test."""

    def start(script):
        source = PRELUDES[request.param] + SETTING + textwrap.dedent(script)
        variables = {"LOCKBROKER_ADDRESS": broker.address, "PYTHONPATH": ROOT / "client/python/src"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = own(spawn([sys.executable, "-c", source, name], variables, **pipes))
        request.addfinalizer(process.kill)
        return process

    return start


def output_of(process):
    lines = process.communicate(timeout=PATIENCE)[0].splitlines()
    assert process.returncode == 0
    return lines


def test_a_child_has_the_client_but_not_its_holds(start):
    process = start("""
        hold, unused = lock().acquire(), lock(name + ":unused")
        if not os.fork():
            say(hold.valid, hold.lost.is_set(), hold.valid_until <= time.monotonic())
            try:
                hold.release()
            except lockbroker.LostError as error:
                say("forked" in str(error))
            try:
                lock(wait=0).acquire()
            except lockbroker.BusyError:
                say("busy")
            with unused as own, lockbroker.Client().lock(name + ":new") as new:
                say(own.valid, new.valid, client.leader(name).fence == hold.fence)
                say(client.inspect(own.name).holders[0].owner.pid == os.getpid())
            client.close()
            sys.exit()
        say(wait_for_child(), hold.valid)
        hold.release()
    """)
    in_the_child = ["False True True", "True", "busy", "True True True", "True"]
    assert output_of(process) == [*in_the_child, "0 True"]


def test_forks_amid_traffic_harm_neither_side(start):
    process = start("""
        parent, stop, errors = os.getpid(), [], []
        def work():
            try:
                while not stop and os.getpid() == parent:
                    lock().acquire().release()
            except lockbroker.LockbrokerError as error:
                errors.append(error)
        workers = [threading.Thread(target=work) for _ in range(4)]
        for worker in workers:
            worker.start()
        for _ in range(15):
            if not os.fork():
                lock().acquire().release()
                os._exit(0)
            assert wait_for_child() == 0
        stop.append(True)
        for worker in workers:
            worker.join()
        say(errors)
    """)
    assert output_of(process) == ["[]"]


def test_a_surviving_child_does_not_keep_its_killed_parents_lock(start, broker, name):
    process = start("""
        lock().acquire()
        if not os.fork():
            say("forked")
        sys.stdin.read()
    """)
    assert process.stdout.readline() == "forked\n"
    process.kill()
    assert broker.acquire(name, wait_ms=30_000).fence


def test_waiters_let_the_holder_and_timers_run(start):
    process = start("""
        turns = []
        def work():
            with lock() as hold:
                time.sleep(0.01)
                turns.append(hold.fence)
        workers = [threading.Thread(target=work) for _ in range(20)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        say(len(turns), turns == sorted(turns))
        say(next(client.observe(name)), client.get_or_load(name + ":value", lambda: b"loaded"))
    """)
    assert output_of(process) == ["20 True", "None b'loaded'"]


def test_a_signal_handler_can_release_whatever_it_interrupts(start, redis, name):
    process = start("""
        def handle(*_):
            hold.release()
        signal.signal(signal.SIGALRM, handle)
        for number in range(100):
            hold = lock().acquire()
            signal.setitimer(signal.ITIMER_REAL, 0.0001 * (1 + number % 20))
            while hold.valid and not hold.lost.is_set():
                if number % 2:
                    lock(name + ":other").acquire().release()
        with lock(wait=30):
            say("free")
    """)
    assert output_of(process) == ["free"]
    assert not redis.client.exists(name)


def test_sigterm_releases_a_hold_while_the_process_sleeps(start, redis, name):
    process = start("""
        with lock() as hold:
            signal.signal(signal.SIGTERM, lambda *_: hold.release())
            say("holding")
            while hold.valid:
                time.sleep(0.05)
        say("left")
        time.sleep(120)
    """)
    assert process.stdout.readline() == "holding\n"
    process.send_signal(signal.SIGTERM)
    assert process.stdout.readline() == "left\n"
    eventually(lambda: not redis.client.exists(name))


def test_finalizers_at_exit_do_not_wait_for_the_stopped_thread(start, broker, name):
    process = start("""
        lockbroker._sync._LONGEST_END = 600
        def hold_and_lock_again():
            try:
                with lock():
                    yield
            finally:
                lock().acquire()
        unfinished = hold_and_lock_again()
        next(unfinished)
        say("exiting")
    """)
    assert output_of(process) == ["exiting"]
    assert broker.acquire(name, wait_ms=30_000).fence


class TestEventLoops:
    @pytest.fixture
    def client(self, broker):
        client = lockbroker.AsyncClient(broker.address)
        yield client
        asyncio.run(client.close())

    def test_a_hold_passes_from_one_loop_to_the_next(self, client, broker, name):
        async def is_lost(hold, seconds):
            return bool(
                (await asyncio.wait([asyncio.create_task(hold.lost.wait())], timeout=seconds))[0]
            )

        hold = asyncio.run(client.lock(name, lease=1).acquire())
        assert not asyncio.run(is_lost(hold, 0.01))
        time.sleep(1.2)
        assert hold.valid
        broker.force_release(name)
        assert asyncio.run(is_lost(hold, PATIENCE))
        with pytest.raises(lockbroker.LostError, match="force"):
            asyncio.run(hold.release())

    def test_loops_in_several_threads_share_a_client(self, client, name):
        turns = []

        async def work():
            async with client.lock(name) as hold:
                await asyncio.sleep(0.001)
                turns.append(hold.fence)

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda _: asyncio.run(work()), range(40)))
        assert turns == sorted(set(turns))
        assert len(turns) == 40

    @pytest.mark.parametrize("ending", ["cancels its tasks", "is just closed"])
    def test_a_loop_that_ends_leaves_nothing_behind(self, client, broker, redis, name, ending):
        tasks = []  # kept, so that no finalizer does the client's work

        async def hold_for_ever():
            async with client.lock(name, lease=120):
                await asyncio.Future()

        async def main():
            tasks.extend(asyncio.create_task(hold_for_ever()) for _ in range(3))
            while broker.inspect(name).waiter_count < 2:
                await asyncio.sleep(0.01)

        if ending == "cancels its tasks":
            asyncio.run(main())
        else:
            with closing(asyncio.new_event_loop()) as loop:
                loop.run_until_complete(main())
        eventually(lambda: not redis.client.exists(name))
        tasks.clear()
        gc.collect()
        assert asyncio.run(client.lock(name, wait=0).acquire()).valid


def test_a_wait_survives_a_moment_with_no_descriptors(start):
    script = """
        import resource
        client._link()  # as after an idle spell: it has its sockets, and no thread
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        files = []
        threading.Timer(0.3, lambda: [os.close(each) for each in files]).start()
        try:
            while True:
                files.append(os.dup(0))
        except OSError:
            pass
        with lock(wait=30) as hold:
            say(hold.valid)
    """
    assert output_of(start(script)) == ["True"]


@pytest.mark.parametrize("event, function", [("return", "_ask"), ("call", "__exit__")])
def test_an_exception_at_the_edge_of_a_block_leaves_nothing_held(start, event, function):
    script = f"""
        def interrupt(frame, event, _):  # as a signal handler might
            where = event, frame.f_code.co_name, frame.f_globals["__name__"]
            if where == ({event!r}, {function!r}, "lockbroker._sync"):
                raise KeyboardInterrupt
        def task():
            with lock() as hold:
                pass
        acquired = lock(name + ":acquired").acquire().fence
        sys.setprofile(interrupt)
        try:
            task()
        except KeyboardInterrupt:
            say("interrupted")
        with lock(wait=10):
            say(client.leader(name + ":acquired").fence == acquired)
    """
    assert output_of(start(script)) == ["interrupted", "True"]
