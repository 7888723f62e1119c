"""lockctl's locks outlive their broker, and pass on as soon as a killed lockctl's job is dead."""

import os
import signal
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.integration.lockctl import (
    FAMILY,
    Lockctl,
    Output,
    alive,
    lockctl,
    queue_behind,
    start_family,
    state,
)
from tests.support import BIN, Broker, Proxy, Redis, eventually, spawn, throughout
from tests.support.fixtures import module_broker, module_redis

pytestmark = pytest.mark.xdist_group("lockctl_resuming")

# No test waits for this lease, so a lock that passes on was freed.
ENDLESS = ("--lease", "1h")
TOKEN = "a-token-for-this-test"


redis, shared = module_redis(), module_broker(lease=None)


@pytest.fixture
def doomed(own, redis):
    return own(Broker(redis, {"lockbroker.shutdown-grace": "200ms"}, lease=None))


def start_job(own, address, name, *flags, env=None):
    """A job that runs until it is fed a line, and its fence."""
    script = "echo $LOCK_FENCE; read line"
    running = own(Lockctl(address, "run", name, *flags, "--", "sh", "-c", script, env=env))
    return running, int(running.stdout.line())


def fences(broker, name):
    return [holder.fence for holder in broker.inspect(name).holders]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
@pytest.mark.parametrize("down", [0, pytest.param(4, marks=pytest.mark.slow)])
def test_a_job_survives_a_restart_of_its_broker(own, shared, doomed, name, how, down):
    running, fence = start_job(own, doomed.address, name)
    successor = queue_behind(own, shared, name)
    time.sleep(down * 0.7)  # until just before a renewal
    doomed.process.send_signal(how)
    doomed.wait()
    time.sleep(down)
    doomed.start()
    eventually(lambda: doomed.status().holds == 1)
    throughout(down * 3 or 0.1, lambda: fences(shared, name) == [fence])
    assert (running.finish(b"\n").code, running.err) == (0, "")
    assert successor.expect("granted").fence > fence


def test_a_job_survives_a_rolling_restart_behind_one_address(own, redis, shared, name):
    settings = {"lockbroker.auth.admin-token": TOKEN, "lockbroker.auth.token": f"user-{TOKEN}"}
    settings["lockbroker.shutdown-grace"] = "120s"
    old, new = (
        own(Broker(redis, settings, lease=None, host="0.0.0.0", token=TOKEN)) for _ in range(2)
    )
    balancer = own(Proxy(old))
    running, fence = start_job(own, balancer.address, name, env={"LOCKBROKER_TOKEN": TOKEN})
    for _ in range(2):
        balancer.target = new
        old.terminate()
        assert old.wait() == 0
        eventually(lambda new=new: new.status().holds == 1)
        assert fences(shared, name) == [fence]
        old.start()
        old, new = new, old
    assert (running.finish(b"\n").code, running.err) == (0, "")
    assert not fences(shared, name)


def test_a_job_that_ends_during_a_restart_is_kept_after_it(own, doomed, name):
    running, _ = start_job(own, doomed.address, name, "--keep", "1h")
    doomed.kill()
    os.write(running.process.stdin.fileno(), b"\n")
    doomed.start()
    assert running.finish().code == 0
    assert [holder.kept for holder in doomed.inspect(name).holders] == [True]


@pytest.mark.slow
def test_a_job_whose_release_reaches_no_broker_keeps_its_status(own, doomed, name):
    running, _ = start_job(own, doomed.address, name)
    doomed.kill()
    assert running.finish(b"\n").code == 0
    assert f"the release of {name} is not confirmed" in running.err


def test_a_load_survives_a_restart_of_its_broker(own, doomed, name):
    get = ("cache", "get", name, "--")
    loading = own(Lockctl(doomed.address, *get, "sh", "-c", "echo loading >&2; head -n1"))
    loading.stderr.line()
    doomed.restart()
    assert loading.finish(b"value\n").out == "value\n"
    assert lockctl(doomed.address, *get, "false").out == "value\n"


def test_a_long_lease_outlasts_a_freeze_of_lockctl_and_its_keeper(own, name):
    broker = own(Broker(own(Redis(opened=True)), lease=2))
    running, keeper, family = start_family(own, broker.address, name, *ENDLESS, "--grace", "0")
    os.kill(running.pid, signal.SIGSTOP)
    eventually(lambda: state(running.pid) == "T")
    os.kill(keeper, signal.SIGSTOP)
    time.sleep(broker.lease + 0.5)
    os.kill(keeper, signal.SIGCONT)
    os.kill(running.pid, signal.SIGCONT)
    throughout(0.5, lambda: alive(family) == family)
    assert running.finish(b"\n").code == 0


@pytest.mark.parametrize("victim", ["lockctl", "its group", "the keeper"])
def test_after_a_kill_the_lock_passes_on_but_outlasts_the_whole_family(own, shared, name, victim):
    running, keeper, family = start_family(own, shared.address, name, *ENDLESS)
    successor = queue_behind(own, shared, name)
    targets = {"lockctl": running.pid, "its group": -running.pid, "the keeper": keeper}
    os.kill(targets[victim], signal.SIGKILL)
    successor.expect("granted")
    assert not alive(family)
    eventually(lambda: not state(keeper))


def test_a_killed_keepers_lock_is_not_freed_while_some_of_the_family_lives(own, shared, name):
    running, keeper, family = start_family(own, shared.address, name, *ENDLESS)
    os.kill(running.pid, signal.SIGSTOP)
    eventually(lambda: state(running.pid) == "T")
    os.kill(keeper, signal.SIGKILL)
    throughout(0.5, lambda: alive(family) and fences(shared, name))
    os.kill(running.pid, signal.SIGCONT)
    assert running.finish().code == 128 + signal.SIGKILL
    assert not alive(family)


def test_a_killed_keeper_takes_no_bystander_with_it(shared, name):
    script = 'exec "$@" > >(cat; echo spared)'
    job = [BIN / "lockctl", "run", name, "--", "sh", "-c", FAMILY]
    environment = {"LOCKBROKER_ADDRESS": shared.address}
    with spawn(["bash", "-c", script, "-", *job], environment, stdin=PIPE, stdout=PIPE) as shell:
        output = Output(shell.stdout.fileno())
        keeper, *family = (int(output.line()) for _ in range(4))
        os.kill(keeper, signal.SIGKILL)
        output.until("spared")
        assert not alive(family)


def test_if_every_lockctl_process_is_killed_the_group_dies_and_the_lock_passes_on(
    own, shared, name
):
    """A daemon that the job started lives on, and must not keep the beacon's port open."""
    script = "sleep 120 & echo $PPID $$ $!; setsid sh -c 'echo $$; exec sleep 120' & wait"
    running = own(Lockctl(shared.address, "run", name, *ENDLESS, "--", "sh", "-c", script))
    keeper, *family = map(int, running.stdout.line().split())
    daemon = int(running.stdout.line())
    try:
        files = [str(link.readlink()) for link in Path(f"/proc/{family[0]}/fd").iterdir()]
        assert not [file for file in files if file.startswith("socket:")]
        successor = queue_behind(own, shared, name)
        os.kill(running.pid, signal.SIGSTOP)
        os.kill(keeper, signal.SIGKILL)
        os.kill(running.pid, signal.SIGKILL)
        successor.expect("granted")
        eventually(lambda: not alive(family))
    finally:
        os.kill(daemon, signal.SIGKILL)
