"""Health tells the truth: liveness about the broker itself, and readiness about Redis."""

import contextlib
import ctypes
import os
import resource
import socket

import pytest

from tests.support import BIN, HOST, Broker, Client, Redis, eventually, refused, throughout
from tests.support.management import Management

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


@contextlib.contextmanager
def main_thread_stopped(broker):
    """The thread of the broker's timers and Redis connections stands still, and no other does."""
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(PTRACE_SEIZE, broker.pid, None, None) != 0:
        pytest.skip("this host does not allow ptrace")
    try:
        assert ptrace(PTRACE_INTERRUPT, broker.pid, None, None) == 0
        os.waitpid(broker.pid, 0)
        yield
    finally:
        ptrace(PTRACE_DETACH, broker.pid, None, None)


@pytest.mark.slow
def test_liveness_fails_while_the_loop_is_stuck(own, redis):
    management = Management()
    broker = own(Broker(redis, management))
    with main_thread_stopped(broker):
        assert management.get("/healthz") == (503, "the broker's loop is stuck\n")
        eventually(lambda: not broker.is_serving("liveness"))
    eventually(lambda: management.get("/healthz")[0] == 200 and broker.is_serving("liveness"))


def test_liveness_fails_once_the_socket_is_deleted(own, redis):
    management = Management()
    broker = own(Broker(redis, management, unix=True))
    assert management.get("/healthz")[0] == 200
    (broker.folder / "broker.sock").unlink()
    status, reason = management.get("/healthz")
    assert status == 503
    assert "broker.sock has been deleted" in reason
    assert not broker.is_serving("liveness")


@pytest.mark.parametrize("lasting", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.skipif("san" in BIN.parent.name, reason="a sanitizer needs descriptors of its own")
def test_every_socket_comes_back_after_descriptors_have_run_out(own, redis, name, lasting):
    management = Management()
    broker = own(Broker(redis, management))
    limits = resource.prlimit(broker.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(broker.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    probe = own(socket.create_connection((HOST, management.port)))
    probe.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
    own(socket.create_connection((HOST, broker.port)))
    redis.client.client_kill_filter(_type="normal")
    broker.wait_for_log("cannot accept", "Too many open files")
    broker.wait_for_log("not granting", "Too many open files")
    if lasting:
        eventually(lambda: not broker.is_serving("liveness"))

    resource.prlimit(broker.pid, resource.RLIMIT_NOFILE, limits)
    assert probe.recv(15) == b"HTTP/1.1 200 OK"
    assert own(Client(broker.address)).acquire(name, wait_ms=20_000).fence > 0
    assert management.get("/healthz")[0] == 200


def fail_a_save(redis):
    (redis.folder / "dump.rdb").mkdir()
    redis.client.config_set("save", "3600 1")
    redis.client.bgsave()


TROUBLES = {
    "MISCONF": (fail_a_save, ("stop-writes-on-bgsave-error", "no")),
    "NOREPLICAS": (
        lambda redis: redis.client.config_set("min-replicas-to-write", 1),
        ("min-replicas-to-write", 0),
    ),
    "OOM": (lambda redis: redis.client.config_set("maxmemory", 1), ("maxmemory", 0)),
}


@pytest.mark.parametrize("error", TROUBLES)
def test_an_idle_broker_is_unready_while_redis_refuses_writes(own, error):
    cause, cure = TROUBLES[error]
    redis, management = own(Redis(opened=True)), Management()
    broker = own(Broker(redis, management, lease=1))

    cause(redis)
    eventually(lambda: error in management.get("/readyz")[1])
    throughout(0.6, lambda: management.get("/readyz")[0] == 503)
    assert error in broker.status().detail
    assert management.get("/healthz")[0] == 200
    broker.wait_for_log("warning", "not granting", error)

    redis.client.config_set(*cure)
    broker.wait_ready()
    assert broker.log.count("not granting") == 1


def test_a_full_redis_still_renews_and_releases(own, redis, broker, name):
    held = own(broker.session()).acquire(name)
    held.expect("granted")
    redis.client.config_set("maxmemory", 1)
    eventually(lambda: not broker.is_serving())
    with refused("RESOURCE_EXHAUSTED", "maxmemory"):
        broker.acquire(f"{name}:new")
    held.expect("renewed")
    assert held.release().expect("released").was_held
