"""What an operator sees of the broker: health, metrics, logs, shutdown, its sockets and --dev."""

import contextlib
import json
import os
import re
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from tests.support import (
    BIN,
    HOST,
    PATIENCE,
    Broker,
    Client,
    Redis,
    eventually,
    free_port,
    pb,
    refused,
    spawn,
    throughout,
)
from tests.support.management import Management, http_request

HOSTILE_NAME = 'a\n{"level":"forged"}\x1b[2J\u009b\u2028"\\ 库存'


@pytest.fixture
def management():
    return Management()


def refusal_to_start(*sources, **arguments):
    """What a broker logs as it refuses to start."""
    with Broker(*sources, wait=None, **arguments) as broker:
        assert broker.wait() > 0
        return broker.log


def lose(broker, name):
    """Makes the broker log `name`."""
    with broker.hold(name) as hold:
        hold.expect("granted")
        broker.force_release(name)
        hold.expect("lost")


def drain(broker):
    broker.terminate()
    broker.wait_until(lambda: not broker.is_serving())


@contextlib.contextmanager
def bare_broker(*arguments, env=None, **popen_arguments):
    """A ready broker whose output is the caller's to handle, and a client of it."""
    address = f"{HOST}:{free_port()}"
    env = {"LOCKBROKER_LISTEN": address, **(env or {})}
    with spawn([BIN / "lockbroker", *arguments], env, **popen_arguments) as process:
        try:
            with contextlib.closing(Client(address)) as client:
                eventually(client.is_serving)
                yield process, client
        finally:
            process.kill()


class TestHealth:
    def test_readiness_follows_redis_and_liveness_does_not(self, own, management):
        redis = own(Redis(start=False))
        broker = own(Broker(redis, management, lease=1, wait="listening"))

        def readiness():
            assert management.get("/healthz") == (200, "ok\n")
            assert broker.is_serving("liveness")
            return management.get("/readyz")

        status, detail = readiness()
        assert status == 503
        assert "redis" in detail.lower()
        assert not broker.is_serving()

        redis.start()
        eventually(lambda: readiness() == (200, "ok\n"))
        broker.wait_ready()

        redis.kill()
        eventually(lambda: readiness()[0] == 503)
        assert management.metrics()["lockbroker_granting"] == 0

    def test_a_quiet_period_is_named_and_counted_down(self, own, management):
        own(Broker(own(Redis()), management, lease=60, wait="listening"))
        eventually(lambda: "quiet period" in management.get("/readyz")[1])
        metrics = management.metrics()
        assert 0 < metrics["lockbroker_quiet_period_remaining_seconds"] <= 62
        assert metrics["lockbroker_quiet_periods_total"] == 1

    def test_bad_and_idle_clients_keep_no_probe_out(self, own, redis, management):
        own(Broker(redis, management))
        address = (HOST, management.port)
        for _ in range(100):
            own(socket.create_connection(address)).sendall(b"GET /healthz")
        for junk in (b"\r\n\r\n", b"\xff\x00 \r\n\r\n", b"GET /" + b"x" * 20_000):
            own(socket.create_connection(address)).sendall(junk)

        assert management.get("/healthz?verbose") == (200, "ok\n")
        assert management.get("/elsewhere")[0] == 404
        assert http_request(management.port, "/readyz", "HEAD") == (200, "")
        assert http_request(management.port, "/readyz", "DELETE")[0] == 405


class TestMetrics:
    def test_they_count_what_happened_and_gauges_return_to_zero(self, own, redis, management, name):
        broker = own(Broker(redis, management))
        series_at_start = management.metrics().keys()

        with broker.hold(name) as holder:
            holder.expect("granted")
            holder.expect("renewed")
            with refused("ABORTED"):
                broker.acquire(name)
            with broker.hold(name, wait_ms=-1, mode=pb.LOCK_MODE_SHARED) as waiter:
                eventually(lambda: broker.inspect(name).waiters)
                during = management.metrics()
                broker.force_release(name)
                holder.expect("lost")
                waiter.expect("granted")

        assert during["lockbroker_holds"] == during["lockbroker_waiters"] == 1
        assert during["lockbroker_streams"] == 2
        assert during["lockbroker_oldest_hold_seconds"] > 0

        gauges = ("holds", "waiters", "streams", "oldest_hold_seconds")
        eventually(lambda: not any(management.metrics()[f"lockbroker_{gauge}"] for gauge in gauges))
        after = management.metrics()
        assert after['lockbroker_grants_total{mode="exclusive"}'] == 1
        assert after['lockbroker_grants_total{mode="shared"}'] == 1
        assert after['lockbroker_refusals_total{cause="busy"}'] == 1
        assert after['lockbroker_losses_total{cause="forced"}'] == 1
        assert after["lockbroker_wait_seconds_count"] == after["lockbroker_hold_seconds_count"] == 2
        assert after["lockbroker_granting"] == 1
        for positive in (
            "renewals_total",
            "batch_size_count",
            "redis_latency_seconds_sum",
            "redis_connections_open",
        ):
            assert after[f"lockbroker_{positive}"] > 0
        assert after.keys() == series_at_start

    def test_cache_loads_and_hits_are_counted(self, own, redis, management, name):
        broker = own(Broker(redis, management))
        with broker.get_or_load(name) as loader:
            broker.fill(loader.expect("granted").token, value=b"value")
        for _ in range(2):
            broker.get_or_load(name).expect("cached")

        metrics = management.metrics()
        assert metrics["lockbroker_cache_loads_total"] == 1
        assert metrics["lockbroker_cache_hits_total"] == 2


class TestLogs:
    def test_each_json_line_is_one_object_whatever_a_name_holds(self, own, redis):
        broker = own(Broker(redis, {"lockbroker.log.format": "json"}))
        lose(broker, HOSTILE_NAME)
        broker.terminate()
        assert broker.wait() == 0

        entries = [json.loads(line) for line in broker.log.splitlines()]
        always = {"time", "level", "message"}
        assert all(always <= each.keys() <= always | {"name", "fence", "cause"} for each in entries)
        assert {entry["name"] for entry in entries if "name" in entry} == {HOSTILE_NAME}
        assert any(HOSTILE_NAME in entry["message"] for entry in entries)

    def test_a_name_can_neither_forge_a_text_line_nor_drive_a_terminal(self, broker):
        lose(broker, HOSTILE_NAME)
        broker.wait_for_log("库存")
        for line in broker.log.removesuffix("\n").split("\n"):
            assert re.match(r"\d{4}-\d\d-\d\dT[\d:.]+Z \w+ ", line)
            assert line.isprintable()

    def test_no_secret_is_logged_even_at_debug_level(self, own, name):
        redis = own(Redis(password="redis-password-1", opened=True))
        secrets = {
            "lockbroker.auth.token": "client-token-0123456789",
            "lockbroker.auth.admin-token": "admin-token-0123456789",
        }
        settings = {**secrets, "lockbroker.log.level": "debug"}
        broker = own(Broker(redis, settings, token="admin-token-0123456789"))
        with contextlib.closing(Client(broker.address, token="wrong-token-0123456789")) as stranger:
            with refused("UNAUTHENTICATED"):
                stranger.acquire(name)
        with broker.hold(name, reentry_key="reentry-key-1") as hold:
            token = hold.expect("granted").token
            broker.force_release(name)
            hold.expect("lost")
        redis.client.config_set("requirepass", "changed")
        redis.client.client_kill_filter(_type="normal")
        broker.wait_for_log("WRONGPASS")
        broker.terminate()
        broker.wait()

        assert name in broker.log
        others = ("redis-password-1", "wrong-token-0123456789", "reentry-key-1", token)
        assert [secret for secret in (*secrets.values(), *others) if secret in broker.log] == []

    @pytest.mark.parametrize("reader", ["stalled", "gone"])
    def test_a_stuck_stderr_stops_neither_locks_nor_the_exit(self, reader):
        with bare_broker("--dev", stderr=subprocess.PIPE, pipesize=4096) as (process, client):
            if reader == "gone":
                process.stderr.close()
            for number in range(20):
                lose(client, f"{number}:{'x' * 900}")
            # Protobuf logs a line for each of these.
            acquire = client.channel.unary_unary("/lockbroker.v1.Broker/Acquire")
            with client.hold("quiet") as quiet:
                token = quiet.expect("granted").token
                for _ in range(200):
                    with refused("INVALID_ARGUMENT", "UTF-8"):
                        acquire(b"\x0a\x02\xc3\x28", timeout=PATIENCE)
                assert client.release(token).was_held
            process.terminate()
            assert process.wait(PATIENCE) == 0


class TestShutdown:
    def test_with_nothing_held_it_exits_at_once_though_a_session_is_open(self, own, redis, name):
        broker = own(Broker(redis, {"lockbroker.shutdown-grace": "10m"}))
        hold = own(broker.session()).acquire(name)
        hold.expect("granted")
        hold.release().expect("released")

        broker.terminate()
        assert broker.wait() == 0

    def test_a_holder_keeps_its_lock_until_it_releases(self, own, redis, management, name):
        leaving = own(Broker(redis, management, {"lockbroker.shutdown-grace": "10m"}))
        other = own(Broker(redis))
        hold = own(leaving.session()).acquire(name)
        first = hold.expect("granted")
        waiter = own(other.hold(name, wait_ms=-1))

        drain(leaving)
        status, detail = management.get("/readyz")
        assert status == 503
        assert "draining" in detail
        assert management.get("/healthz")[0] == 200
        waiter.expect_nothing(1.5 * leaving.lease)
        hold.expect_nothing()
        hold.expect("renewed")

        assert hold.release().expect("released").was_held
        assert waiter.expect("granted").fence > first.fence
        assert leaving.wait() == 0

    def test_waiters_and_new_acquires_are_served_while_draining(self, own, redis, name):
        leaving = own(Broker(redis, {"lockbroker.shutdown-grace": "10m"}))
        other = own(Broker(redis))
        holder = own(other.hold(name))
        holder.expect("granted")
        waiter = own(leaving.hold(name, wait_ms=-1))
        eventually(lambda: other.inspect(name).waiters)

        drain(leaving)
        assert leaving.release(leaving.acquire(f"{name}:more", lease_ms=60_000).token).was_held
        holder.close()
        waiter.expect("granted")
        waiter.close()
        assert leaving.wait() == 0

    def test_after_the_grace_holds_are_lost_and_left_to_expire(self, own, redis, name):
        leaving = own(Broker(redis, {"lockbroker.shutdown-grace": "500ms"}, lease=60))
        hold = own(leaving.hold(name))
        hold.expect("granted")

        leaving.terminate()
        assert hold.expect("lost").reason == pb.Lost.REASON_SHUTDOWN
        assert leaving.wait() == 0
        assert redis.client.pttl(name) > 0
        assert name in leaving.log

    def test_a_second_signal_ends_the_grace(self, own, redis, name):
        leaving = own(Broker(redis, {"lockbroker.shutdown-grace": "10m"}))
        hold = own(leaving.hold(name))
        hold.expect("granted")

        drain(leaving)
        leaving.terminate()
        assert hold.expect("lost").reason == pb.Lost.REASON_SHUTDOWN
        assert leaving.wait() == 0

    def test_a_fixed_lease_outlives_its_broker(self, own, redis, name):
        leaving = own(Broker(redis, {"lockbroker.shutdown-grace": "500ms"}))
        grant = leaving.acquire(name, lease_ms=120_000)
        leaving.terminate()
        assert leaving.wait() == 0
        assert own(Broker(redis)).release(grant.token).was_held


class TestListeners:
    @pytest.mark.parametrize("unix", [False, True], ids=["port", "socket"])
    def test_a_second_broker_fails_and_leaves_the_first_alone(self, own, redis, name, unix):
        first = own(Broker(redis, unix=unix))
        log = refusal_to_start(redis, {"lockbroker.listen": first.address})
        assert first.address in log
        assert "in use" in log
        with contextlib.closing(Client(first.address)) as newcomer:
            assert newcomer.acquire(name).fence > 0

    def test_a_taken_management_port_is_refused(self, own, redis, management):
        own(socket.create_server((HOST, management.port)))
        assert f"{management.port} for management" in refusal_to_start(redis, management)

    def test_of_brokers_that_start_together_on_one_socket_one_serves(self, own, redis, tmp_path):
        listen = {"lockbroker.listen": f"unix:{tmp_path}/s"}
        brokers = [own(Broker(redis, listen, wait=None)) for _ in range(4)]
        eventually(lambda: sum(broker.running for broker in brokers) == 1)
        with contextlib.closing(Client(listen["lockbroker.listen"])) as client:
            eventually(client.is_serving)
            assert [client.status().id] == [broker.id for broker in brokers if broker.running]

    def test_a_stale_socket_is_replaced_and_a_clean_exit_leaves_none(self, own, redis, name):
        broker = own(Broker(redis, unix=True))
        broker.kill()
        assert (broker.folder / "broker.sock").is_socket()
        broker.start()
        assert broker.release(broker.acquire(name).token).was_held

        broker.terminate()
        assert broker.wait() == 0
        assert list(broker.folder.glob("broker.sock*")) == []

    def test_another_programs_socket_is_left_alone(self, own, redis, tmp_path):
        path = str(tmp_path / "s")
        own(socket.create_server(path, family=socket.AF_UNIX))
        assert "another program" in refusal_to_start(redis, {"lockbroker.listen": f"unix:{path}"})
        assert own(socket.socket(socket.AF_UNIX)).connect_ex(path) == 0

    def test_a_file_that_is_no_socket_is_left_alone(self, redis, tmp_path):
        path = tmp_path / "s"
        path.write_text("precious")
        assert "not a socket" in refusal_to_start(redis, {"lockbroker.listen": f"unix:{path}"})
        assert path.read_text() == "precious"
        assert list(tmp_path.iterdir()) == [path]

    @pytest.mark.parametrize(
        ("settings", "mode"), [({}, 0o660), ({"lockbroker.socket-mode": "0666"}, 0o666)]
    )
    def test_the_sockets_mode_can_be_set(self, own, redis, settings, mode):
        broker = own(Broker(redis, settings, unix=True))
        assert stat.S_IMODE((broker.folder / "broker.sock").stat().st_mode) == mode


class TestDevRedis:
    @pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
    def test_it_dies_with_the_broker(self, own, name, ending):
        broker = own(Broker(arguments=["--dev"]))
        port = int(broker.wait_for_log("private redis-server").rpartition(":")[2])

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex((HOST, port)) == 0

        assert broker.release(broker.acquire(name).token).was_held
        throughout(0.3, listening)
        broker.process.send_signal(ending)
        eventually(lambda: not listening())

    def test_it_outlasts_ctrl_c_while_the_broker_drains(self, name):
        env = {"LOCKBROKER_LEASE": "2s", "LOCKBROKER_SHUTDOWNGRACE": "10m"}
        with bare_broker("--dev", env=env, process_group=0) as (process, client):
            with client.hold(name) as hold:
                hold.expect("granted")
                os.killpg(process.pid, signal.SIGINT)
                hold.expect_nothing(2.5)
            assert process.wait(PATIENCE) == 0

    def test_a_missing_or_failing_redis_server_is_explained(self, tmp_path):
        def output():
            env = {"PATH": str(tmp_path), "LOCKBROKER_LISTEN": f"{HOST}:{free_port()}"}
            command = [BIN / "lockbroker", "--dev"]
            result = subprocess.run(command, env=env, capture_output=True, timeout=PATIENCE)
            assert result.returncode > 0
            return result.stderr.decode()

        assert "redis-server: it is not on the PATH" in output()

        failing = Path(tmp_path, "redis-server")
        failing.write_text("#!/bin/sh\necho no memory; exit 1\n")
        failing.chmod(0o755)
        assert "no memory" in output()
