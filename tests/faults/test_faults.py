"""Short seeded runs, and proof that the harness notices a lock that is not safe."""

import pytest

from tests.faults.kinds import FAULTS
from tests.faults.run import Plan, run

# What loses or hides data on each topology. The slow test has every kind.
WORST = {
    "standalone": ("proxy-hides-failover", "long-holds-outlive-broker", "tunnel-closes-unheard"),
    "sentinel": ("split-brain", "released-in-failover"),
    "cluster": ("lagging-failover", "force-slots-over"),
    "redlock": ("nodes-forget", "change-eviction"),
    "one-shard": ("deposed-master-lives",),
}


def assert_sound(plan):
    outcome = run(plan)
    assert not outcome.describe_trouble(), f"seed {plan.seed}: {outcome.describe_trouble()}"
    assert outcome.faults.total() == plan.faults
    assert outcome.contended > 0


@pytest.mark.parametrize("topology", FAULTS)
def test_no_promise_is_broken_by_the_worst_faults(topology):
    assert_sound(Plan(topology, "short", len(WORST[topology]), kinds=WORST[topology]))


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("topology", FAULTS)
def test_no_promise_is_broken_by_any_fault(topology):
    assert_sound(Plan(topology, "every", len(FAULTS[topology])))


@pytest.mark.slow
def test_a_client_that_thaws_does_not_use_a_grant_that_has_passed_on():
    assert_sound(Plan("standalone", "h.0", 12, kinds=("freeze-client",)))


@pytest.mark.parametrize(
    "unsafe", [{"set_nx": True}, {"program": "lockbroker-no-quiet"}], ids=["set-nx", "no-quiet"]
)
def test_an_unsafe_lock_is_caught(unsafe):
    def overlaps(lease):
        plan = Plan("standalone", "control", 3, lease=lease, kinds=("restart-empty",), **unsafe)
        outcome = run(plan)
        assert outcome.errors == []
        return "overlap" in {violation.kind for violation in outcome.violations}

    # On a busy machine, short leases run out before the next holder gets in.
    assert overlaps(lease=2) or overlaps(lease=8)
