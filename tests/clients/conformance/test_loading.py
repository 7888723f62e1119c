"""Loading a cache."""

from tests.support import eventually


def loading(driver, key, **options):
    load = driver.send("load", key, **options)
    load.expect("loading")
    return load


def test_one_caller_loads_for_all(driver, redis, name):
    loader = loading(driver, name, ttl=50_000)
    waiters = [driver.send("load", name, wait=30_000) for _ in range(3)]
    loader.send("return", "süß").expect("value", "süß")
    for waiter in waiters:
        waiter.expect("value", "süß")
    assert redis.client.get(name) == "süß"
    assert 0 < redis.client.pttl(name) <= 50_000


def test_callers_of_several_keys_each_get_their_own_value(driver, redis, name):
    values = {f"{name}:a": "a" * 5000, f"{name}:b": "b", f"{name}:c": "c"}
    redis.client.mset(values)
    for load, key in [(driver.send("load", key), key) for key in [*values] * 10]:
        load.expect("value", values[key])


def test_a_loader_that_throws_passes_its_turn_to_one_waiter(driver, name):
    loader = loading(driver, name)
    waiters = [driver.send("load", name, wait=30_000) for _ in range(2)]
    loader.send("throw").expect("error", "loader")
    heir = eventually(lambda: next((each for each in waiters if not each.is_quiet), None))
    heir.expect("loading")
    heir.send("return", "second")
    for waiter in waiters:
        waiter.expect("value", "second")


def test_absence_is_cached_until_invalidated(driver, name):
    loading(driver, name).send("return-absent").expect("absent")
    driver.send("load", name).expect("absent")
    driver.send("invalidate", name).expect("invalidated")
    loading(driver, name).send("return", "found").expect("value", "found")


def test_a_value_invalidated_during_its_load_is_returned_but_not_stored(driver, redis, name):
    loader = loading(driver, name)
    driver.send("invalidate", name).expect("invalidated")
    loader.send("return", "old").expect("value", "old")
    assert redis.client.get(name) is None


def test_a_waiter_can_give_up(driver, name):
    loader = loading(driver, name)
    cancelled = driver.send("load", name, wait=30_000)
    driver.send("load", name, wait=0).expect("error", "busy")
    cancelled.send("cancel").expect("error", "cancelled")
    loader.send("throw").expect("error", "loader")
    loading(driver, name, wait=30_000).send("return", "next").expect("value", "next")
