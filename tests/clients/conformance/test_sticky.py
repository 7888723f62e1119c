"""Sticky locks. A caller cannot tell a loan from a plain hold, and so neither can these cases."""

from tests.clients.conformance.steps import LONG_LEASE_MS, take
from tests.clients.driver import Driver
from tests.support import GrpcProxy, pb, refused


def test_the_call_chooses_or_else_the_client(client, own, broker, name):
    proxy = own(GrpcProxy(broker))

    def asks_for_sticky(call):
        call.granted()
        call.unlock()
        requests = map(pb.SessionRequest.FromString, proxy.requests)
        commands = [command for request in requests for command in request.commands]
        return [each.acquire.sticky for each in commands if each.HasField("acquire")][-1]

    plain = own(Driver(client, proxy.address))
    assert not asks_for_sticky(plain.lock(name))
    assert asks_for_sticky(plain.lock(name, sticky="true"))
    sticky = own(Driver(client, proxy.address, {"DRIVER_STICKY": "1"}))
    assert asks_for_sticky(sticky.lock(name))
    assert asks_for_sticky(sticky.lock(name, mode="shared"))
    assert not asks_for_sticky(sticky.lock(name, sticky="false"))
    assert not asks_for_sticky(sticky.send("campaign", name, "me"))


def test_sticky_holds_exclude_all_others_and_have_rising_fences(driver, rival, name):
    fences = []
    holder = driver.lock(name, sticky="true")
    for _ in range(3):
        fences.append(holder.granted())
        successor = driver.lock(name, sticky="true")
        driver.lock(name, sticky="true", wait=0).expect("error", "busy")
        assert successor.is_quiet
        holder.unlock()
        holder = successor
    fences.append(holder.granted())
    with refused("ABORTED"):
        rival.acquire(name)
    assert holder.is_valid()
    holder.unlock()
    fences.append(take(rival, name).fence)
    assert fences == sorted(set(fences))


def test_a_sticky_hold_can_be_lost_or_kept(driver, rival, name):
    forced = driver.held(name, sticky="true")
    rival.force_release(name)
    forced.expect("lost")
    forced.send("unlock").expect("unlocked", "lost")
    driver.held(name, sticky="true").unlock(keep=LONG_LEASE_MS)
    driver.lock(name, sticky="true", wait=0).expect("error", "busy")
