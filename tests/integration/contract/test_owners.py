"""Every hold and waiter says whose it is."""

from tests.integration.contract.fleet import with_queue
from tests.support import eventually, pb
from tests.support.streams import take

SHOP = {"program": "shop", "host": "web-1", "pid": 41}


def owner(task=""):
    return pb.Owner(**SHOP, task=task)


def holder(broker, name):
    (only,) = broker.inspect(name).holders
    return only


def test_inspect_list_and_watch_show_the_owner_through_any_broker(own, broker, other, name):
    session = own(broker.greeted(owner=SHOP))
    take(session, f"{name}:plain", task="worker-3")
    take(session, f"{name}:labelled", label="a\tjob")

    with other.watch(f"{name}:plain") as watch:
        (watched,) = watch.next().holders
    assert (watched.owner, watched.broker, watched.label) == (owner("worker-3"), broker.id, "")
    labelled = holder(other, f"{name}:labelled")
    assert (labelled.owner, labelled.broker, labelled.label) == (owner(), broker.id, "a\tjob")
    listed = {state.name: state.holders[0].owner for state in other.list(name)}
    assert listed == {f"{name}:plain": owner("worker-3"), f"{name}:labelled": owner()}


@with_queue
def test_a_waiter_shows_its_owner_and_keeps_it_when_granted(own, broker, other, name):
    held = take(own(broker.greeted(owner=SHOP)), name, task="first")
    waiting = own(other.greeted(owner=SHOP)).acquire(name, wait_ms=-1, task="second")
    state = eventually(lambda: (state := broker.inspect(name)).waiters and state)
    assert (state.holders[0].owner, state.waiters[0].owner) == (owner("first"), owner("second"))
    held.release()
    waiting.expect("granted")
    assert holder(broker, name).owner == owner("second")


def test_the_holds_of_one_batch_keep_their_owners_apart(own, broker, other, name):
    session = own(broker.session())
    tasks = ["a", "", "b", "b", ""]
    with session.batch():
        holds = [session.acquire(f"{{{name}}}{n}", task=task) for n, task in enumerate(tasks)]
    for n, task in enumerate(tasks):
        holds[n].expect("granted")
        shown = holder(other, f"{{{name}}}{n}")
        assert (shown.HasField("owner"), shown.owner) == (bool(task), pb.Owner(task=task))


def test_in_a_crowded_batch_the_task_shows_by_the_first_renewal(own, broker, other, name):
    session = own(broker.greeted(owner=SHOP))
    names = [f"{{{name}}}{n // 2}" for n in range(40)]
    with session.batch():
        holds = [
            session.acquire(lock, task=f"t{n}", mode=pb.LOCK_MODE_SHARED, lease_ms=3000)
            for n, lock in enumerate(names[1:])
        ]
    for held in holds:
        held.expect("granted")

    def owners():
        return [each.owner for lock in set(names) for each in other.inspect(lock).holders]

    assert {each.program for each in owners()} == {"shop"}
    eventually(lambda: {each.task for each in owners()} == {f"t{n}" for n in range(39)})


def test_a_resumed_hold_keeps_its_owner(own, broker, other, name):
    first = own(broker.greeted(owner=SHOP))
    held = take(first, name, task="worker-3", label="job")
    own(other.greeted(first.key, owner=SHOP)).again(held).expect("renewed")
    shown = holder(broker, name)
    assert (shown.owner, shown.broker, shown.label) == (owner("worker-3"), other.id, "job")


def test_long_texts_are_cut_between_characters(own, broker, name):
    said = {"program": "a\tb" + "库" * 500, "host": "h" * 500, "pid": -(2**63)}
    take(own(broker.greeted(owner=said)), name, task="t\t" + "存" * 500)
    assert holder(broker, name).owner == pb.Owner(
        program="a b" + "库" * 20, host="h" * 64, pid=-(2**63), task="t\t" + "存" * 32
    )
