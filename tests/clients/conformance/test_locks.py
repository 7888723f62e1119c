"""Taking, waiting for and releasing locks, while nothing goes wrong."""

import socket
import time

from tests.clients.conformance.steps import LONG_LEASE_MS, take, wait_for_waiters, wait_until_gone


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

    def test_a_release_ends_its_hold_even_if_its_keep_is_refused(self, driver, redis, name):
        hold = driver.held(name, lease=LONG_LEASE_MS)
        eight_days = 8 * 24 * 3600 * 1000
        assert "keep" in " ".join(hold.send("unlock", keep=eight_days).expect("error", "other"))
        wait_until_gone(redis, name)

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


class TestWhoHolds:
    def test_a_hold_says_whose_it_is(self, driver, rival, name):
        hold = driver.lock(name, label="mine")
        fence = hold.granted()
        waiter = driver.lock(name)
        wait_for_waiters(rival, name, 1)
        driver.send("inspect", name).expect("state", "1", "1", "mine", f"{fence}", f"{driver.pid}")
        owner = rival.inspect(name).waiters[0].owner
        assert (owner.host, owner.pid) == (socket.gethostname(), driver.pid)
        assert owner.program
        hold.unlock()
        waiter.granted()
        waiter.unlock()
        assert driver.send("inspect", name).expect("state") == ["0", "0"]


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
