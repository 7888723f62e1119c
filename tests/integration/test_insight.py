"""What an operator can see of a fleet: deadlocks, history, the busiest names and the brokers."""

import json
import re
import time

import pytest

from tests.integration.test_redis_access import documented_rules
from tests.support import RIGS, Broker, ClusterRig, StatusError, eventually, pb, refused, throughout
from tests.support.management import Management
from tests.support.streams import ask_for, take

LONG = 60_000  # a wait that no test outlasts, in ms
NOTABLE = 1.1  # seconds
JSON_LOG = {"lockbroker.log.format": "json"}


def deadlocks(broker):
    return broker.call(broker.admin.GetDeadlocks, pb.GetDeadlocksRequest()).deadlocks


def history(broker, name=""):
    return broker.call(broker.admin.GetHistory, pb.GetHistoryRequest(name=name)).holds


def fleet(broker):
    return broker.call(broker.admin.GetFleet, pb.GetFleetRequest()).brokers


def logged(broker, cause):
    """The JSON log's lines that have this cause."""
    lines = [json.loads(line) for line in broker.log.splitlines(keepends=True) if "\n" in line]
    return [line for line in lines if line.get("cause") == cause]


def client(own, broker, program):
    return own(broker.greeted(owner={"program": program, "host": "node-1", "pid": 7}))


def cross(first, second, a, b, **fields):
    """Each Session takes one name, and then waits for the other's. Returns the two waits."""
    take(first, a, **fields)
    take(second, b, **fields)
    return first.acquire(b, wait_ms=LONG, **fields), second.acquire(a, wait_ms=LONG, **fields)


def steps_of(deadlock):
    return {
        (step.owner.program, step.owner.task, step.broker, step.holds, step.awaits)
        for step in deadlock.steps
    }


def test_deadlocks_across_brokers_are_shown_logged_and_counted(own, redis):
    management = Management()
    redis.client.execute_command("ACL", "SETUSER", "lockbroker", *documented_rules()[0])
    settings = JSON_LOG | {
        "lockbroker.key-prefix": "lock:",
        "spring.data.redis.username": "lockbroker",
        "spring.data.redis.password": "secret",
    }
    one = own(Broker(redis, management, settings, lease=10))
    two = own(Broker(redis, settings, lease=10))
    billing, stock = client(own, one, "billing"), client(own, two, "stock")
    awaits_b, awaits_a = cross(billing, stock, "a", 'b"\n', task="main")
    cross(client(own, one, "web"), client(own, two, "cron"), "c", "d")
    # No cycle: these are two tasks on each side, and those that hold are free to release.
    take(billing, "e", task="t1"), take(stock, "f", task="t1")
    billing.acquire("f", wait_ms=LONG, task="t2"), stock.acquire("e", wait_ms=LONG, task="t2")

    for broker in one, two:
        certain, possible = eventually(lambda b=broker: len(all_ := deadlocks(b)) == 2 and all_)
        assert (certain.only_possible, possible.only_possible) == (False, True)
        assert steps_of(certain) == {
            ("billing", "main", one.id, "a", 'b"\n'),
            ("stock", "main", two.id, 'b"\n', "a"),
        }
        assert steps_of(possible) == {("web", "", one.id, "c", "d"), ("cron", "", two.id, "d", "c")}
        assert all(step.waited_ms >= 1000 for step in certain.steps)

    eventually(lambda: logged(one, "deadlock") and logged(two, "deadlock"))
    throughout(1.2, lambda: len(logged(one, "deadlock")) == len(logged(two, "deadlock")) == 1)
    (line,) = logged(one, "deadlock")
    assert line["name"] == 'b"\n'
    assert line["message"] == (
        'deadlock: billing[7] on node-1 (main) holds "a" and waits for "b"\n"; '
        'stock[7] on node-1 (main) holds "b"\n" and waits for "a"'
    )
    assert management.metrics()["lockbroker_deadlocks_total"] == 1

    awaits_a.expect_nothing()  # nobody was evicted
    awaits_b.release().expect("released")
    eventually(lambda: [each.only_possible for each in deadlocks(two)] == [True])
    assert [hold.name for hold in eventually(lambda: history(two))] == ['b"\n']
    assert len(fleet(two)) == 2
    assert redis.client.acl_log() == []


def test_a_wait_that_runs_out_in_a_cycle_says_so(own, redis):
    broker = own(Broker(redis, lease=10))
    session = client(own, broker, "billing")
    take(session, "a", task="t1"), take(session, "b", task="t2")
    session.acquire("a", wait_ms=LONG, task="t2")
    in_cycle = session.acquire("b", wait_ms=5000, task="t1")
    bystander = session.acquire("b", wait_ms=5000, task="t3")

    with refused("ABORTED", "ran out in a deadlock", '(t1) holds "a" and waits for "b"'):
        in_cycle.expect("granted")
    with pytest.raises(StatusError) as refusal:
        bystander.expect("granted")
    assert "deadlock" not in refusal.value.details()


def test_short_holds_and_plain_waits_write_nothing(own, redis, broker):
    session = client(own, broker, "billing")
    take(session, "a", task="t1")
    session.acquire("a", wait_ms=LONG, task="t2")
    began = time.monotonic()
    take(session, "short").release().expect("released")
    was_short = time.monotonic() - began < 1
    throughout(2.2, lambda: not redis.client.keys("*{board}:waits"))
    assert not was_short or not redis.client.keys("*{board}:history")


def test_history_has_the_notable_holds_of_every_broker(own, redis, other):
    broker = own(Broker(redis, JSON_LOG))
    session = client(own, broker, "billing")
    slow = take(session, "slow", task="main", label="month end")
    forced, gone = take(session, "forced"), take(session, "gone")
    broker.acquire("fixed", lease_ms=1500, task="script")
    too_late = session.acquire("slow", wait_ms=round(NOTABLE * 1000), task="late")
    other.force_release("forced", reason="stuck since noon")
    redis.client.delete("gone")
    forced.expect("lost"), gone.expect("lost")
    with refused("ABORTED"):
        too_late.expect("granted")
    slow.release().expect("released")

    holds = eventually(lambda: len(all_ := history(other)) >= 5 and all_)
    assert sorted((hold.name, pb.PastHold.Ending.Name(hold.ending)) for hold in holds) == [
        ("fixed", "ENDING_LOST"),
        ("forced", "ENDING_FORCED"),
        ("gone", "ENDING_LOST"),
        ("slow", "ENDING_NOT_GRANTED"),
        ("slow", "ENDING_RELEASED"),
    ]
    assert {hold.broker for hold in holds} == {broker.id}
    assert {hold.owner.program for hold in holds if hold.name != "fixed"} == {"billing"}
    assert [hold.owner.task for hold in holds if hold.name == "fixed"] == ["script"]
    times = [hold.ended_at_ms for hold in holds]
    assert times == sorted(times, reverse=True)
    assert abs(times[0] / 1000 - time.time()) < 60

    by_task = {hold.owner.task: hold for hold in history(other, "slow")}
    assert (by_task["main"].label, by_task["main"].fence) == ("month end", slow.grant.fence)
    assert by_task["main"].held_ms > 1000 and by_task["late"].waited_ms > 1000
    assert [hold.cause for hold in history(broker, "forced")] == ["stuck since noon"]
    assert not history(other, "slo")

    for cause, held in ("forced", forced), ("gone", gone):
        (line,) = eventually(lambda cause=cause: logged(broker, cause))
        assert (line["name"], line["fence"]) == (cause, held.grant.fence)


def test_history_is_capped_and_losses_outlast_slow_holds(own, redis):
    broker = own(Broker(redis, lease=10))
    # As if each ring had gone round once but for one place.
    key = "lockbroker:1:{board}:history"
    broker.acquire("forced")
    broker.force_release("forced")
    eventually(lambda: history(broker))
    filler = redis.client.execute_command("HGET", key, "1:0", NEVER_DECODE=True)
    filler = filler.replace(b"forced", b"filler")
    redis.client.hset(key, mapping={f"0:{place}": filler for place in range(2000)})
    redis.client.hset(key, "next:0", 2000)
    size = redis.client.hlen(key)

    session = client(own, broker, "billing")
    held = [take(session, f"slow{number}") for number in range(3)]
    time.sleep(NOTABLE)
    for each in held:
        each.release().expect("released")
    eventually(lambda: history(broker, "slow2"))
    assert redis.client.hlen(key) == size
    assert redis.client.ttl(key) > 0
    assert history(broker, "forced")


def test_busiest_names_by_grants_and_by_waiting(own, broker):
    session = client(own, broker, "billing")
    for _ in range(20):
        take(session, "often").release().expect("released")
    take(session, "awaited")
    with refused("ABORTED"):
        take(session, "awaited", wait_ms=1500)

    busiest = broker.call(broker.admin.GetBusiest, pb.GetBusiestRequest())
    assert [(each.name, each.grants) for each in busiest.by_grants] == [
        ("often", 20),
        ("awaited", 1),
    ]
    assert {each.name: each.waited_ms for each in busiest.by_waiting}["awaited"] >= 1400
    assert busiest.window_ms >= 1400


def test_the_fleet_lists_brokers_until_they_stop(own, redis, broker):
    other = own(Broker(redis, lease=3))
    members = eventually(lambda: len(all_ := fleet(broker)) == 2 and all_)
    assert {(each.id, each.lease_ms) for each in members} == {(broker.id, 2000), (other.id, 3000)}
    assert all(re.fullmatch(r"\d+\.\d+\.\d+", each.version) for each in members)
    other.terminate()
    eventually(lambda: [each.id for each in fleet(broker)] == [broker.id])

    redis.kill()
    for ask in fleet, history, deadlocks:
        with refused("UNAVAILABLE"):
            ask(broker)


@pytest.mark.slow
@pytest.mark.parametrize("topology", ["sentinel", "cluster", "redlock"])
def test_every_topology_names_deadlocks_and_keeps_history(own, topology):
    rig = own(RIGS[topology]())
    one, two = own(Broker(rig)), own(Broker(rig))
    if topology == "redlock":
        rig.servers[-1].kill()
    _, awaits_a = cross(client(own, one, "x"), client(own, two, "y"), "a", "b", task="main")
    for broker in one, two:
        broker.wait_for_log("deadlock: ")
    assert len(eventually(lambda: deadlocks(one))) == 1

    two.force_release("a")
    awaits_a.expect("granted")
    eventually(lambda: not deadlocks(one))
    (past,) = eventually(lambda: history(one, "a"))
    assert past.owner.program == "x"
    eventually(lambda: {each.id for each in fleet(two)} == {one.id, two.id})


def test_a_caller_with_many_holds_hides_no_other_deadlock(own, redis):
    broker = own(Broker(redis, lease=60))
    batch = client(own, broker, "batch")
    for held in ask_for(batch, [f"row:{n}" for n in range(10_000)], task="main"):
        held.expect("granted")
    broker.acquire("busy")
    batch.acquire("busy", task="main", wait_ms=LONG)
    cross(client(own, broker, "billing"), client(own, broker, "stock"), "a", "b", task="main")
    broker.wait_for_log("deadlock: ", "billing", "stock")


@pytest.mark.slow
def test_a_reentry_that_waits_for_a_paused_master_is_no_deadlock(own):
    rig = own(ClusterRig())
    broker = own(Broker(rig, lease=10))
    session, names = client(own, broker, "billing"), [f"n{n}" for n in range(8)]
    for each in names:
        take(session, each, task=each, reentry_key=each)
    masters = [server.client for server in rig.servers]
    paused = next(each for each in masters if each.keys("n?") and not each.keys("*{board}*"))
    paused.execute_command("CLIENT", "PAUSE", 3000, "WRITE")
    for again in [session.acquire(n, task=n, reentry_key=n, wait_ms=LONG) for n in names]:
        again.expect("granted")
    assert "deadlock: " not in broker.log


def test_waits_that_are_alike_have_an_entry_each(own, broker, name):
    session = client(own, broker, "shop")
    take(session, name)
    ask_for(session, [name] * 20, wait_ms=1100)
    eventually(lambda: len(history(broker, name)) == 20)
