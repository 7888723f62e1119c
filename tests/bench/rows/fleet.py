"""What a fleet of brokers, and a crowd of waiters, cost one Redis."""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import repeat

from tests.bench.model import Figures, Headline, Row
from tests.bench.rows.footprint import LOST, broker_connections, once
from tests.bench.stage import Stage, Store
from tests.support import Broker, Session, eventually, pb
from tests.support.streams import Command, ask_for

FOREVER = -1
PATIENCE = 300
REDIS_SHARE = "Redis % of a core"
NEW_LEADER = "Redis ms for a new leader"
LONGEST_SCRIPT = "longest script ms"
HAND_OFFS = "hand-offs/s"
CARRIED = "such brokers in half of Redis's core"


def totals(redis: Store) -> tuple[float, float, int]:
    """The time, Redis's CPU seconds, and the bytes that it has read and written."""
    info = redis.servers[0].client.info()
    cpu = info["used_cpu_sys"] + info["used_cpu_user"]
    return time.perf_counter(), cpu, info["total_net_input_bytes"] + info["total_net_output_bytes"]


@contextmanager
def per_broker(sample: dict[str, float], phase: str, redis: Store, brokers: int) -> Iterator[None]:
    before = totals(redis)
    yield
    seconds, cpu, traffic = (now - then for now, then in zip(totals(redis), before, strict=True))
    sample[f"{phase}: Redis % each"] = 100 * cpu / seconds / brokers
    sample[f"{phase}: bytes/s each"] = traffic / seconds / brokers
    sample[f"{phase}: connections each"] = broker_connections(redis) / brokers


def granted(command: Command) -> Command:
    command.expect("granted", PATIENCE)
    return command


def has_ended(held: Command) -> bool:
    try:
        held.outcome(0)
    except TimeoutError:
        return False
    return True


def await_successor(watches: Iterable[Iterator[pb.LockState]], leader: int) -> None:
    for watch in watches:
        while [holder.fence for holder in next(watch).holders] in ([], [leader]):
            pass


def new_leader_ms(stage: Stage, redis: Store, fleet: Sequence[Broker], holders_only: bool) -> float:
    """Every broker observes the election, whose leader is then evicted."""
    request = pb.InspectRequest(name="bench:leader", holders_only=holders_only)
    observers = [*fleet] * stage.options.crowd
    watches = [broker.stub.Watch(request, timeout=PATIENCE) for broker in observers]
    (leader,) = {next(watch).holders[0].fence for watch in watches}
    stage.pause(1)
    _, before, _ = totals(redis)
    fleet[0].force_release(request.name)
    # A broker tells its observers in order, so Redis's part is over once each has told its last.
    await_successor(watches[-len(fleet) :], leader)
    _, after, _ = totals(redis)
    await_successor(watches[: -len(fleet)], leader)
    for watch in watches:
        watch.cancel()
    return 1000 * (after - before)


def take_turns(session: Session, until: float) -> int:
    turns = 0
    while turns == 0 or time.perf_counter() < until:
        granted(session.acquire("bench:hot", wait_ms=FOREVER)).release().expect("released")
        turns += 1
    return turns


def pass_round(sessions: Sequence[Session], seconds: float) -> float:
    """Every broker has a caller that keeps asking for one lock. Returns the hand-offs a second."""
    started = time.perf_counter()
    with ThreadPoolExecutor(len(sessions)) as callers:
        turns = sum(callers.map(take_turns, sessions, repeat(started + seconds)))
    return turns / (time.perf_counter() - started)


def measure_fleet(stage: Stage) -> Figures:
    redis = stage.redis("maxclients 20000")
    fleet = [stage.broker(redis) for _ in range(stage.size(200))]
    sessions = [stage.own(broker.session()) for broker in fleet]
    holds = [granted(session.acquire(f"bench:own:{n}")) for n, session in enumerate(sessions)]
    sample: dict[str, float] = {}
    with per_broker(sample, "one hold", redis, len(fleet)):
        stage.pause(5)

    each = 10 * stage.options.crowd
    for session in sessions:
        ask_for(session, ["bench:leader"] * each, wait_ms=FOREVER, label="10.0.0.1:8080")
    eventually(lambda: fleet[0].inspect("bench:leader").waiter_count == each * len(fleet) - 1)
    with per_broker(sample, "election", redis, len(fleet)):
        stage.pause(5)
    sample[CARRIED] = 50 / sample["election: Redis % each"]
    sample[NEW_LEADER] = new_leader_ms(stage, redis, fleet, holders_only=True)
    sample[f"{NEW_LEADER}, with waiters"] = new_leader_ms(stage, redis, fleet, holders_only=False)

    with per_broker(sample, "hot lock", redis, len(fleet)):
        sample[HAND_OFFS] = pass_round(sessions, 0 if stage.options.smoke else 5)

    server = redis.servers[0]
    server.kill()
    time.sleep(1)
    server.restart()
    with per_broker(sample, "restart", redis, len(fleet)):
        eventually(lambda: not fleet[0].status().granting)
        for broker in fleet:
            broker.wait_ready()
    return once(sample | {LOST: sum(map(has_ended, holds))})


def measure_waiters(stage: Stage) -> Figures:
    redis = stage.redis()
    broker = stage.broker(redis)
    session = stage.own(broker.session())
    names = [f"bench:{n}" for n in range(100)]
    for held in ask_for(session, names):
        granted(held)
    part = names * stage.size(500)

    def have_queued(count: int) -> bool:
        return bool(broker.status().waiters == count)

    # In parts, since acquires that Redis has yet to answer count towards the limit on holds.
    for parts in range(1, stage.options.crowd + 1):
        ask_for(session, part, wait_ms=FOREVER)
        eventually(partial(have_queued, parts * len(part)), PATIENCE, what="the waiters")
    started, before, _ = totals(redis)
    stage.pause(5)
    ended, after, _ = totals(redis)
    return once({REDIS_SHARE: 100 * (after - before) / (ended - started)})


def measure_readers(stage: Stage) -> Figures:
    """A crowd waits behind a writer, enters, is inspected 100 times at once, and is evicted."""
    redis = stage.redis("slowlog-log-slower-than 1000", "slowlog-max-len 100000")
    broker = stage.broker(redis)
    session, name = stage.own(broker.session()), "bench:crowded"
    writer = granted(session.acquire(name))
    readers = ask_for(
        session, [name] * stage.size(100_000), wait_ms=FOREVER, mode=pb.LOCK_MODE_SHARED
    )
    eventually(lambda: broker.status().waiters == len(readers), PATIENCE)
    writer.release()
    for reader in readers:
        granted(reader)
    for call in [broker.stub.Inspect.future(pb.InspectRequest(name=name)) for _ in range(100)]:
        call.result()
    lost = sum(map(has_ended, readers))
    broker.force_release(name)
    slow = redis.servers[0].connect(decode_responses=False).slowlog_get(-1)
    longest = max((entry["duration"] for entry in slow), default=0)
    return once({LONGEST_SCRIPT: longest / 1000, LOST: lost})


ROWS = [
    Row(
        "fleet",
        "200 brokers",
        measure_fleet,
        [
            Headline("one hold: Redis % each"),
            Headline("one hold: connections each"),
            Headline("election: Redis % each"),
            Headline(CARRIED),
            Headline(NEW_LEADER),
            Headline(HAND_OFFS),
            Headline(LOST),
        ],
    ),
    Row(
        "waiters",
        "50,000 idle waiters on 100 locks",
        measure_waiters,
        [Headline(REDIS_SHARE)],
    ),
    Row(
        "readers",
        "100,000 readers admitted, inspected and evicted",
        measure_readers,
        [Headline(LOST), Headline(LONGEST_SCRIPT)],
    ),
]
