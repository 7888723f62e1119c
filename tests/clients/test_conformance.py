"""What every client library must do, whatever its language."""

import time

import pytest

from tests.clients.driver import COMMANDS, Driver, needs
from tests.support import Broker, Certificates, Redis, eventually, refused, throughout

LEASE = 3
LONG_LEASE_MS = 120_000  # outlasts any test, so only a release can free the lock
TOKEN = "a-token-for-the-conformance-suite"


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(client, marks=[needs(client), pytest.mark.xdist_group(f"client-{client}")])
        for client in COMMANDS
    ],
)
def client(request):
    return request.param


@pytest.fixture(scope="module")
def redis(own_for_module):
    return own_for_module(Redis(opened=True))


@pytest.fixture(scope="module")
def shared_broker(own_for_module, redis):
    return own_for_module(Broker(redis, {"lockbroker.shutdown-grace": "200ms"}, lease=LEASE))


@pytest.fixture(scope="module")
def rival(own_for_module, redis):
    """Another broker on the same Redis, which no test harms."""
    return own_for_module(Broker(redis, lease=LEASE))


@pytest.fixture
def broker(shared_broker):
    """The driver's broker. It is put right after each test."""
    yield shared_broker
    if not shared_broker.running:
        shared_broker.start()
    shared_broker.thaw()


@pytest.fixture(scope="module")
def shared_driver(client, shared_broker):
    with Driver(client, shared_broker.address) as driver:
        yield driver


@pytest.fixture
def driver(shared_driver, broker, name):
    """Connected, whatever the last test did to its broker."""
    shared_driver.held(f"{name}:warm-up").unlock()
    return shared_driver


def wait_for_waiters(broker, name, count):
    eventually(lambda: broker.inspect(name).waiter_count == count)


def wait_until_gone(redis, *names):
    eventually(lambda: not redis.client.exists(*names))


def take(broker, name):
    """Returns the grant of a lock that stays held for the rest of the test."""
    return broker.acquire(name, wait_ms=30_000, lease_ms=LONG_LEASE_MS)


class TestLocks:
    def test_a_hold_shows_its_label_and_fence_and_frees_the_lock(self, driver, rival, redis, name):
        name += ":größe-锁"
        hold = driver.lock(name, label="nächtlich")
        fence = hold.granted()
        assert [(h.label, h.fence) for h in rival.inspect(name).holders] == [("nächtlich", fence)]
        hold.send("check").expect("valid", "true")
        hold.unlock()
        assert not redis.client.exists(name)
        assert take(rival, name).fence > fence

    def test_a_busy_lock_is_busy_after_the_wait(self, driver, rival, name):
        take(rival, name)
        driver.lock(name, wait=0).expect("error", "busy")
        started = time.monotonic()
        driver.lock(name, wait=200).expect("error", "busy")
        assert time.monotonic() - started >= 0.19

    def test_contenders_on_one_client_take_turns_in_order(self, driver, rival, name):
        first = take(rival, name)
        waiters = []
        for place in range(1, 5):
            waiters.append(driver.lock(name))
            wait_for_waiters(rival, name, place)
        rival.release(first.token)
        fences = [first.fence]
        for waiter in waiters:
            fences.append(waiter.granted())
            assert all(other.is_quiet for other in waiters)
            waiter.unlock()
        assert fences == sorted(set(fences))

    def test_a_hold_and_a_wait_outlast_the_lease(self, driver, name):
        hold = driver.held(name)
        waiter = driver.lock(name)
        throughout(LEASE + 0.5, lambda: hold.is_quiet and waiter.is_quiet)
        hold.send("check").expect("valid", "true")
        hold.unlock()
        waiter.granted()
        waiter.unlock()

    def test_readers_share_and_keep_a_writer_out(self, driver, name):
        readers = [driver.held(name, mode="shared") for _ in range(2)]
        driver.lock(name, mode="exclusive", wait=0).expect("error", "busy")
        for reader in readers:
            reader.unlock()
        writer = driver.held(name, mode="exclusive", wait=0)
        driver.lock(name, mode="shared", wait=0).expect("error", "busy")
        writer.unlock()

    def test_a_semaphore_counts_permits(self, driver, name):
        semaphore = {"mode": "semaphore", "capacity": 3, "wait": 0}
        two = driver.held(name, permits=2, **semaphore)
        driver.lock(name, permits=2, **semaphore).expect("error", "busy")
        one = driver.held(name, **semaphore)
        driver.lock(name, **semaphore).expect("error", "busy")
        two.unlock()
        driver.held(name, permits=2, **semaphore).unlock()
        one.unlock()

    def test_only_the_same_key_re_enters(self, driver, name):
        outer = driver.lock(name, reentry="mine")
        fence = outer.granted()
        inner = driver.lock(name, reentry="mine", wait=0)
        assert inner.granted() == fence
        inner.unlock()
        driver.lock(name, reentry="other", wait=0).expect("error", "busy")
        outer.unlock()

    def test_several_names_are_taken_all_or_none(self, driver, rival, redis, name):
        names = [f"{name}:{letter}" for letter in "cab"]
        blocker = take(rival, names[0])
        driver.lock(*names, wait=0).expect("error", "busy")
        wait_until_gone(redis, *names[1:])
        rival.release(blocker.token)

        hold = driver.lock(*names)
        fences = [int(fence) for fence in hold.expect("granted")]
        assert fences == [rival.inspect(each).holders[0].fence for each in names]
        hold.unlock()
        assert not redis.client.exists(*names)

    def test_keep_keeps_others_out_after_the_release(self, driver, rival, name):
        driver.held(name).unlock(keep=LONG_LEASE_MS)
        assert [holder.kept for holder in rival.inspect(name).holders] == [True]

    def test_a_refusal_names_its_cause_and_spares_other_holds(self, driver, name):
        hold = driver.held(name)
        assert "lockbroker:" in " ".join(driver.lock("lockbroker:mine").expect("error", "other"))
        hold.unlock()

    def test_many_holds_share_one_stream(self, driver, broker, redis, name):
        names = [f"{name}:{number}" for number in range(100)]
        holds = [driver.lock(each) for each in names]
        for hold in holds:
            hold.granted()
        assert broker.status().streams == 1
        for hold in holds:
            hold.send("unlock")
        for hold in holds:
            hold.expect("unlocked", "held")
        assert not redis.client.exists(*names)


class TestCancel:
    def test_a_cancelled_waiter_leaves_the_queue(self, driver, rival, redis, name):
        blocker = take(rival, name)
        waiter = driver.lock(name)
        wait_for_waiters(rival, name, 1)
        waiter.send("cancel").expect("error", "cancelled")
        wait_for_waiters(rival, name, 0)
        rival.release(blocker.token)
        wait_until_gone(redis, name)

    def test_a_cancel_that_races_its_grant_leaks_nothing(self, driver, redis, name):
        names = [f"{name}:{number}" for number in range(40)]
        calls = []
        for number, each in enumerate(names):
            calls.append(driver.lock(each, lease=LONG_LEASE_MS))
            time.sleep(number / 20_000)
            calls[-1].send("cancel")
        for call in calls:
            event = call.next()
            assert (call.next() if event[0] == "granted" else event)[:2] == ["error", "cancelled"]
        driver.held(name).unlock()  # the broker has now seen all of them
        wait_until_gone(redis, *names)


class TestLoss:
    def test_a_forced_release_is_reported(self, driver, rival, name):
        hold = driver.held(name)
        rival.force_release(name)
        hold.expect("lost")
        hold.send("check").expect("valid", "false")
        successor = take(rival, name)
        hold.send("unlock").expect("unlocked", "lost")
        driver.held(f"{name}:later").unlock()
        assert rival.release(successor.token).was_held

    def test_max_hold_ends_a_hold(self, driver, name):
        hold = driver.held(name, max_hold=1000)
        hold.expect("lost")
        hold.send("unlock").expect("unlocked", "lost")

    def test_a_killed_broker(self, driver, broker, rival, redis, name):
        early, late, awaited = (f"{name}:{word}" for word in ("early", "late", "awaited"))
        holds = {each: driver.held(each, lease=LONG_LEASE_MS) for each in (early, late)}
        blocker = take(rival, awaited)
        waiter = driver.lock(awaited)
        wait_for_waiters(rival, awaited, 1)

        broker.kill()
        for hold in holds.values():
            hold.expect("lost")
        holds[early].send("unlock").expect("unlocked", "lost")
        driver.lock(name, wait=0).expect("error", "unavailable")
        driver.lock(name, wait=300).expect("error", "unavailable")
        newcomer = driver.lock(name)

        broker.start()
        newcomer.granted()
        newcomer.unlock()
        wait_until_gone(redis, early)
        with refused("ABORTED"):  # the application has not let go of this one yet
            rival.acquire(late)
        holds[late].send("unlock").expect("unlocked", "lost")
        wait_until_gone(redis, late)

        rival.release(blocker.token)
        waiter.granted()
        waiter.unlock()

    def test_it_reconnects_only_to_release(self, driver, broker, redis, name):
        hold = driver.held(name, lease=LONG_LEASE_MS)
        broker.kill()
        hold.expect("lost")
        hold.send("unlock").expect("unlocked", "lost")
        broker.start()
        wait_until_gone(redis, name)

    def test_a_shutdown_ends_holds_but_not_waits(self, driver, broker, rival, name):
        blocker = take(rival, name)
        hold = driver.held(f"{name}:held")
        waiter = driver.lock(name)
        wait_for_waiters(rival, name, 1)
        broker.terminate()
        hold.expect("lost")
        hold.send("unlock").expect("unlocked", "lost")
        assert broker.wait() == 0
        broker.start()
        rival.release(blocker.token)
        waiter.granted()
        waiter.unlock()

    def test_a_frozen_broker(self, driver, broker, rival, redis, name):
        lasting, asked = f"{name}:lasting", f"{name}:asked"
        hold = driver.held(name)
        lasting_hold = driver.held(lasting, lease=LONG_LEASE_MS)
        broker.freeze()
        unanswered = driver.lock(asked, wait=0, lease=LONG_LEASE_MS)

        take(rival, name)
        hold.send("check")
        assert sorted([hold.next(), hold.next()]) == [["lost"], ["valid", "false"]]
        hold.send("unlock").expect("unlocked", "lost")
        lasting_hold.expect("lost")
        unanswered.expect("error", "unavailable")

        broker.thaw()
        driver.held(f"{name}:later").unlock()
        lasting_hold.send("check").expect("valid", "false")  # no late renewal revives it
        lasting_hold.send("unlock").expect("unlocked", "lost")
        wait_until_gone(redis, lasting, asked)

    def test_a_client_that_was_frozen_does_not_trust_stale_renewals(self, driver, name):
        hold = driver.held(name)
        driver.freeze()
        try:
            time.sleep(LEASE + 0.2)  # renewals pile up unread
            hold.send("check")
        finally:
            driver.thaw()
        assert sorted([hold.next(), hold.next()]) == [["lost"], ["valid", "false"]]
        hold.send("unlock").expect("unlocked", "lost")


class TestLoading:
    @staticmethod
    def loading(driver, key, **options):
        load = driver.send("load", key, **options)
        load.expect("loading")
        return load

    def test_one_caller_loads_for_all(self, driver, redis, name):
        loader = self.loading(driver, name, ttl=50_000)
        waiters = [driver.send("load", name, wait=30_000) for _ in range(3)]
        loader.send("return", "süß").expect("value", "süß")
        for waiter in waiters:
            waiter.expect("value", "süß")
        assert redis.client.get(name) == "süß"
        assert 0 < redis.client.pttl(name) <= 50_000

    def test_callers_of_several_keys_each_get_their_own_value(self, driver, redis, name):
        values = {f"{name}:a": "a" * 5000, f"{name}:b": "b", f"{name}:c": "c"}
        redis.client.mset(values)
        for load, key in [(driver.send("load", key), key) for key in [*values] * 10]:
            load.expect("value", values[key])

    def test_a_loader_that_throws_passes_its_turn_to_one_waiter(self, driver, name):
        loader = self.loading(driver, name)
        waiters = [driver.send("load", name, wait=30_000) for _ in range(2)]
        loader.send("throw").expect("error", "loader")
        heir = eventually(lambda: next((each for each in waiters if not each.is_quiet), None))
        heir.expect("loading")
        heir.send("return", "second")
        for waiter in waiters:
            waiter.expect("value", "second")

    def test_absence_is_cached_until_invalidated(self, driver, name):
        self.loading(driver, name).send("return-absent").expect("absent")
        driver.send("load", name).expect("absent")
        driver.send("invalidate", name).expect("invalidated")
        self.loading(driver, name).send("return", "found").expect("value", "found")

    def test_a_value_invalidated_during_its_load_is_returned_but_not_stored(
        self, driver, redis, name
    ):
        loader = self.loading(driver, name)
        driver.send("invalidate", name).expect("invalidated")
        loader.send("return", "old").expect("value", "old")
        assert redis.client.get(name) is None

    def test_a_waiter_can_give_up(self, driver, name):
        loader = self.loading(driver, name)
        cancelled = driver.send("load", name, wait=30_000)
        driver.send("load", name, wait=0).expect("error", "busy")
        cancelled.send("cancel").expect("error", "cancelled")
        loader.send("throw").expect("error", "loader")
        self.loading(driver, name, wait=30_000).send("return", "next").expect("value", "next")


def test_leaders_follow_each_other_and_are_observed_through_a_restart(client, own, redis, name):
    broker = own(Broker(redis, lease=LEASE, unix=True))
    driver = own(Driver(client, broker.address))
    observer = driver.send("observe", name)
    observer.expect("leader", "-")

    def observed(label):
        while observer.expect("leader") != [label]:
            pass

    alice = driver.send("campaign", name, "alice")
    term = alice.granted()
    observed("alice")
    bob = driver.send("campaign", name, "bob")
    wait_for_waiters(broker, name, 1)
    alice.unlock()
    assert bob.granted() > term
    observed("bob")

    broker.restart()
    bob.expect("lost")
    bob.send("unlock").expect("unlocked", "lost")
    driver.send("campaign", name, "carol").granted()
    observed("carol")


class TestSecurity:
    @pytest.fixture(scope="class")
    @classmethod
    def guarded(cls, redis, certificates):
        """Not a loopback listener, so a stream that merely breaks frees nothing."""
        settings = {
            "lockbroker.tls.cert": certificates.server.cert,
            "lockbroker.tls.key": certificates.server.key,
            "lockbroker.tls.client-ca": certificates.ca,
            "lockbroker.auth.token": TOKEN,
        }
        with Broker(redis, settings, lease=LEASE, host="0.0.0.0", wait="listening") as broker:
            yield broker

    @pytest.fixture
    def connect(self, client, own, guarded, certificates):
        proper = {"ca": certificates.ca, "token": TOKEN, **certificates.client._asdict()}
        return lambda **wrong: own(Driver(client, f"localhost:{guarded.port}", **proper | wrong))

    def test_it_locks_over_tls_and_closing_frees_everything(self, connect, rival, redis, name):
        driver = connect()
        driver.held(name, lease=LONG_LEASE_MS, label="secure")
        driver.send("observe", name).expect("leader", "secure")
        driver.lock(name, lease=LONG_LEASE_MS)
        wait_for_waiters(rival, name, 1)
        assert driver.finish() == 0
        wait_until_gone(redis, name)

    def test_a_wrong_token_fails_even_an_endless_wait(self, connect, name):
        driver = connect(token="not-the-right-one")
        message = " ".join(driver.lock(name).expect("error", "other"))
        assert "token" in message
        assert "not-the-right-one" not in message + driver.log

    def test_a_broker_from_another_authority_is_not_trusted(self, connect, tmp_path, name):
        connect(ca=Certificates(tmp_path).ca).lock(name, wait=0).expect("error", "unavailable")
