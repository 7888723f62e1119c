"""`lockctl run`: a command runs only while its lock is held."""

import os
import signal
import time

import pytest

from tests.integration.lockctl import (
    BUSY,
    LOST,
    Lockctl,
    Terminal,
    alive,
    lockctl,
    queue_behind,
    start_family,
    state,
)
from tests.support import BIN, Broker, Redis, eventually, spawn, throughout

pytestmark = pytest.mark.xdist_group("lockctl_run")


@pytest.fixture(scope="module")
def shared(own_for_module):
    return own_for_module(Broker(own_for_module(Redis(opened=True)), lease=3))


def test_the_command_gets_the_fence_and_the_pipes_and_gives_the_status(shared, name):
    script = "echo $LOCK_FENCE; tr a-z A-Z; echo oops >&2; exit 3"
    done = lockctl(shared.address, "run", name, "--", "sh", "-c", script, feed=b"hello")
    fence, shout = done.out.split()
    assert (done.code, shout, done.err) == (3, "HELLO", "oops\n")
    assert shared.acquire(name).fence > int(fence) > 0


@pytest.mark.parametrize(
    ("command", "code"),
    [(["sh", "-c", "kill -9 $$"], 137), (["no-such-program"], 127), (["/dev/null"], 126)],
)
def test_statuses_are_a_shells(shared, name, command, code):
    assert lockctl(shared.address, "run", name, "--", *command).code == code
    assert not shared.inspect(name).holders


@pytest.mark.parametrize("flags", [(), ("--wait", "300ms")])
def test_a_busy_lock_runs_nothing_and_names_its_holder(own, shared, name, flags):
    own(shared.hold(name, label="the other job")).expect("granted")
    done = lockctl(shared.address, "run", name, *flags, "--", "echo", "ran")
    assert (done.code, done.out) == (BUSY, "")
    assert "held by the other job" in done.err


def test_a_busy_lock_runs_nothing_with_the_standard_streams_closed(shared, name, tmp_path):
    shared.acquire(name, lease_ms=60_000)
    job = [BIN / "lockctl", "run", name, "--wait", "500ms", "--", "touch", tmp_path / "ran"]
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *job]
    assert spawn(closed, {"LOCKBROKER_ADDRESS": shared.address}).wait(30) == BUSY
    assert not (tmp_path / "ran").exists()


def test_a_wait_says_who_holds_the_lock_and_then_runs(own, shared, name):
    grant = shared.acquire(name, label="the other job", lease_ms=60_000)
    waiting = own(Lockctl(shared.address, "run", name, "--wait", "1m", "--", "echo", "ran"))
    assert "held by the other job" in waiting.stderr.line()
    shared.release(grant.token)
    assert (waiting.finish().code, waiting.out) == (0, "ran\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_a_wait(own, shared, name, number):
    shared.acquire(name, lease_ms=60_000)
    waiting = own(Lockctl(shared.address, "run", name, "--wait", "forever", "--", "echo", "ran"))
    eventually(lambda: shared.inspect(name).waiter_count)
    waiting.process.send_signal(number)
    assert waiting.finish().code in (128 + number, -signal.SIGKILL)
    assert waiting.out == ""
    eventually(lambda: not shared.inspect(name).waiter_count)


def test_a_job_that_is_kept_does_not_run_again(shared, name):
    job = ("run", name, "--keep", "1m", "--", "echo", "ran")
    assert lockctl(shared.address, *job).out == "ran\n"
    late = lockctl(shared.address, *job)
    assert (late.code, late.out) == (BUSY, "")
    assert "kept by" in late.err


@pytest.mark.parametrize("signal_name", ["TERM", "INT", "HUP", "USR1"])
def test_signals_reach_the_command_which_keeps_the_lock_to_clean_up(own, shared, name, signal_name):
    script = f"trap 'echo caught; read line; exit 7' {signal_name}; echo up; sleep 120 & wait"
    running = own(Lockctl(shared.address, "run", name, "--grace", "0", "--", "sh", "-c", script))
    running.stdout.until("up")
    running.process.send_signal(signal.Signals[f"SIG{signal_name}"])
    running.stdout.until("caught")
    assert shared.inspect(name).holders
    assert running.finish(b"\n").code == 7


def test_what_the_command_leaves_behind_dies_before_the_lock_is_freed(own, shared, name):
    running, _, family = start_family(own, shared.address, name, "--grace", "500ms")
    successor = queue_behind(own, shared, name)
    started = time.monotonic()
    os.write(running.process.stdin.fileno(), b"\n")
    successor.expect("granted")
    assert not alive(family)
    assert time.monotonic() - started >= 1
    assert running.finish().code == 0
    assert "left processes behind" in running.err


def test_leftovers_die_with_the_lock_though_nobody_reads_standard_error(own, shared, name):
    script = "head -c 65536 /dev/zero >&2; trap '' TERM; sleep 60 & echo $!"
    flags = "--grace", "100ms", "--", "sh", "-c", script
    leftover = int(own(Lockctl(shared.address, "run", name, *flags)).stdout.line())
    own(shared.hold(name, wait_ms=-1)).expect("granted")
    assert not alive([leftover])


def test_a_loss_that_kills_the_leftovers_is_no_success(own, shared, name):
    flags = "--grace", "1m", "--", "sh", "-c", "sleep 60 & echo $$"
    running = own(Lockctl(shared.address, "run", name, *flags))
    command = int(running.stdout.line())
    eventually(lambda: not alive([command]))
    shared.force_release(name)
    assert running.finish().code == LOST


def test_what_the_command_leaves_behind_may_finish_its_output(shared, name):
    script = "exec > >(sleep 0.2; cat); echo done"
    done = lockctl(shared.address, "run", name, "--", "bash", "-c", script)
    assert (done.code, done.out, done.err) == (0, "done\n", "")


def test_a_daemon_gets_time_to_leave_the_session(shared, name):
    script = "(sleep 0.2; exec setsid sleep 120) >&- 2>&- & echo $!"
    daemon = int(lockctl(shared.address, "run", name, "--", "sh", "-c", script).out)
    assert state(daemon)
    os.kill(daemon, signal.SIGKILL)


def test_a_forced_release_kills_the_family(own, shared, name):
    running, _, family = start_family(own, shared.address, name)
    shared.force_release(name)
    assert running.process.wait(30) == LOST
    assert not alive(family)
    (complaint,) = running.finish().err.splitlines()
    assert "force" in complaint
    assert complaint.endswith("; the command was killed")


def test_max_hold_ends_a_hung_command(shared, name):
    assert (
        lockctl(shared.address, "run", name, "--max-hold", "1s", "--", "sleep", "120").code == LOST
    )


@pytest.mark.parametrize("fault", [Broker.freeze, Broker.kill], ids=["frozen", "dead"])
def test_without_its_broker_the_family_dies_before_another_is_granted(own, redis, name, fault):
    near, far = (own(Broker(redis, lease=5)) for _ in range(2))
    running, _, family = start_family(own, near.address, name)
    successor = queue_behind(own, far, name)
    fault(near)
    successor.expect("granted")
    assert not alive(family)
    assert running.finish().code == LOST


def test_a_frozen_lockctl_keeps_its_lock_and_still_guards_the_command(own, shared, name):
    running, keeper, family = start_family(own, shared.address, name)
    os.killpg(running.pid, signal.SIGSTOP)
    throughout(shared.lease + 1, lambda: shared.inspect(name).holders and alive(family) == family)
    shared.force_release(name)
    eventually(lambda: not alive([keeper, *family]))
    os.killpg(running.pid, signal.SIGCONT)
    assert running.finish().code == LOST


def test_a_frozen_keeper_is_thawed(own, shared, name):
    running, keeper, _ = start_family(own, shared.address, name, "--grace", "0")
    os.kill(keeper, signal.SIGSTOP)
    assert running.finish(b"\n").code == 0


@pytest.fixture
def terminal(own, shared):
    return own(Terminal(shared.address))


@pytest.mark.parametrize(
    "form", ["{}", "{} | cat", 'bash -c "{}; true"'], ids=["alone", "pipeline", "script"]
)
def test_the_command_reads_the_terminal(terminal, name, form):
    terminal.type(form.format(f"lockctl run {name} -- sh -c 'echo up; head -n1 | rev'") + "\n")
    terminal.until("up")
    terminal.type("hello\n")
    terminal.until("olleh")
    assert terminal.status() == 0


@pytest.mark.parametrize("form", ["{}", 'bash -c "{}; echo went on"'], ids=["alone", "script"])
def test_control_c_interrupts(terminal, shared, name, form):
    terminal.type(form.format(f"lockctl run {name} -- sh -c 'echo up; exec sleep 120'") + "\n")
    terminal.until("up")
    terminal.type("\x03")
    assert terminal.status() == 130
    assert not shared.inspect(name).holders


@pytest.mark.parametrize("suffix", ["", "| cat"], ids=["alone", "pipeline"])
def test_control_z_suspends_the_command_and_keeps_the_lock(terminal, shared, name, suffix):
    terminal.type(f"lockctl run {name} -- sh -c 'echo pid $$; exec sleep 120' {suffix}\n")
    terminal.until("pid ")
    command = int(terminal.until("\n"))
    terminal.type("\x1a")
    terminal.until("Stopped")
    terminal.until("prompt> ")
    eventually(lambda: state(command) == "T")
    assert shared.inspect(name).holders
    terminal.type("fg\n")
    eventually(lambda: state(command) == "S")
    terminal.type("\x03")
    assert terminal.status() == 130
