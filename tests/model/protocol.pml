/* A model of how brokers and masters keep one lock exclusive through a loss of data, for Spin.
 * docs/data-loss.md explains the protocol. test_model.py runs the checks.
 *
 * Three brokers join, leave, freeze, dial, check, grant and renew, in any order and without end.
 * Broker 0 has a long lease, and the others a short one. Any broker may renew the hold. Meanwhile
 * FAULTS faults strike, of any kinds: flush, restart, failover, handover, address flip and flip
 * back. The claim is that no grant is made while a client still relies on an earlier one.
 *
 * Assumptions. Each is about something that the granting broker and its master cannot know.
 *
 * - No stale DNS: all new connections made at one time lead to the same master.
 * - No proxy hides every trace: another process has another run_id or replid.
 * - NO_UNHEARD_LEASE: a broker that has not heard of the long lease does not grant while a hold
 *   counts under it and its broker is cut off. This does not excuse a broker that knew when the
 *   hold was last confirmed, or was then checking the same era every tick, nor one whose master has
 *   been told. It does excuse one that has missed a whole long lease of its master's era.
 * - NO_LATE_RESTART: nor is a grant made if the broker with that hold has restarted, and is the
 *   first to name its lease, but only after the loss's quiet period has ended or a handover has
 *   followed it. It then looks like the first broker ever to have a longer lease.
 * - NO_UNSEEN_RETURN: if the address leaves a master and comes back, and no broker has deposed that
 *   master meanwhile, then it is not used before a broker comes over from the other.
 *
 * Simplifications.
 *
 * - A check is one step, and so is a batch. Validity counts from the sending, so a late answer
 *   is worth no more. A batch that is not borne out has no effect, and nothing is released.
 * - Evidence is shared perfectly: each broker trusts a master for as long as any could.
 * - The address stands for a majority of Sentinels or Cluster nodes too. Faults strike the master
 *   that it leads to, and at most two masters are alive at a time.
 * - Clocks are exact, and a tick is also the period of a running broker's checks.
 * - Evidence from this tick stands for evidence that is fresh enough for a grant. A hold that is
 *   still valid keeps its key on the old master for that long. Gate::is_too_early sees to that for
 *   the shortest holds, and is not modelled.
 * - Left out: Sentinel epochs, data that goes back under a running process, eviction, holds that
 *   outlast the broker's lease, resharding and Redlock's votes.
 */

#include "switches.pml"
#include "state.pml"
#include "gate.pml"

/* For how long a grant or a renewal would count: Gate::trusted_until. */
#define is_capped (me.wary && has(RENEWAL_CAP))
#define validity  ((is_capped -> SHORT : lease) - (has(LAPSING_TRUST) -> master.away : 0))
#define is_fresh  (master.away == 0 || !has(FRESH_EVIDENCE))

/* A batch counts if the master bears out the broker's belief: Belief::judge. */
#define is_borne_out (me.era == SAME && master.record == OWN)
#define may_send     (me.era != STOPPED && !me.doubts && validity > 0 && !is_unseen_return)
#define finds_open   (is_borne_out -> master.opens_in == 0 : me.saw_open)

/* The assumptions, as the head of this file states them. */
#define is_unseen_return (has(NO_UNSEEN_RETURN) && master.absence == RETURNED)
#define is_late_restart  (has(NO_LATE_RESTART) && master.told_late)
#define has_not_heard    (!knows_long && !me.must_know && !master.lists_long)
#define is_unheard_lease (has(NO_UNHEARD_LEASE) && has_not_heard && long_hold)

/* Nobody trusts the other master, and the address cannot return to it: it can be forgotten. */
#define is_spare_done (faults_left == 0 && spare.away == LONG)

/* A client is told for how long it may rely on the hold. */
inline promise() {
  master.key = max(master.key, lease);
  valid = max(valid, validity);
  if
  :: is_long && !is_capped ->
    each_broker {
      brokers[i].must_know = brokers[i].heard_long ||
        brokers[i].attentive && brokers[i].at == me.at && brokers[i].era == SAME
    }
    long_hold = true
  :: else
  fi
}

inline grant() {
  assert(valid == 0); /* exclusion */
  assert(grant_after == 0 || grant_after != last_fault || me.at != named);
  promise()
}

inline leave() {
  me.at = 0; me.era = STOPPED; me.sighting = EARLIER;
  me.heard_long = false; me.wary = false; me.doubts = false; me.saw_open = false;
  me.attentive = false; me.must_know = false
}

/* A broker that takes no step is frozen or cut off. A farewell may be lost. */
proctype broker(byte id) {
end:
  do
  :: d_step { printf("step: broker %d joins or dials, and checks master %d\n", id, named); dial() }
  :: d_step {
      me.era == SAME && me.at != named;
      printf("step: broker %d dials, deposes master %d and checks master %d\n", id, me.at, named);
      depose();
      dial()
    }
  :: d_step {
      me.era != STOPPED && (me.at == named || !master.deposed && !is_spare_done);
      printf("step: broker %d checks master %d\n", id, me.at);
      check(false)
    }
  :: d_step {
      is_borne_out && master.handover;
      printf("step: broker %d proves the handover on master %d\n", id, me.at);
      check(true)
    }
  :: d_step {
      may_send && finds_open && is_fresh && !me.wary && master.key == 0 &&
        !is_unheard_lease && !is_late_restart;
      printf("step: broker %d GRANTS on master %d\n", id, me.at);
      grant()
    }
  :: d_step {
      may_send && is_borne_out && valid > 0 && (master.key > 0 || master.opens_in > 0);
      printf("step: broker %d renews or restores on master %d\n", id, me.at);
      promise()
    }
  :: d_step { me.era != STOPPED; printf("step: broker %d leaves\n", id); leave() }
  od
}

/* Master m becomes a server that holds nothing. */
inline wipe(m) {
  end_era(m, false);
  drop_handover(m);
  masters[m].key = 0; masters[m].whole = false; masters[m].absence = NO_ABSENCE;
  masters[m].record = MISSING; masters[m].opens_in = 0; masters[m].lost_ago = 0;
  masters[m].lists_long = false; masters[m].wary = false;
  masters[m].deposed = false; masters[m].proven = false; masters[m].told_late = false
}

inline tick() {
  count_down(valid);
  long_hold = long_hold && valid > 0;
  for (i : 0 .. 1) {
    masters[i].key = (valid > 0 -> max(masters[i].key - 1, 0) : 0);
    count_down(masters[i].opens_in);
    count_down(masters[i].prior_opens_in);
    masters[i].wary = false;
    masters[i].told_late = masters[i].told_late && long_hold;
    when(masters[i].record != MISSING, count_up(masters[i].lost_ago));
    when(masters[i].handover, count_up(masters[i].prior_lost_ago));
    when(i != named, count_up(masters[i].away))
  }
  when(is_spare_done, wipe(1 - named));
  each_broker {
    brokers[i].wary = false;
    brokers[i].attentive = false;
    brokers[i].must_know = brokers[i].must_know && long_hold
  }
  when(last_fault == HANDOVER, last_fault = 0)
}

/* Master m gets a copy of the current master's record, without the hold or any quiet period. */
inline roll_back(m) {
  listed_before = current.lists_long;
  wipe(m);
  masters[m].record = FOREIGN;
  masters[m].lost_ago = LONG;
  masters[m].lists_long = listed_before;
  listed_before = false
}

inline flip() {
  when(current.absence == NO_ABSENCE && !current.deposed, current.absence = LEFT);
  named = 1 - named;
  current.away = 0;
  when(current.absence == LEFT, current.absence = RETURNED);
  has_flipped = true
}

inline strike(fault) {
  faults_left--;
  when(grant_after != 0, last_fault = fault)
}

/* Time and faults. Connections stay open through every fault, as they may behind a proxy. */
proctype world() {
end:
  do
  :: d_step { printf("step: time passes\n"); tick() }
  :: d_step {
      current.lists_long && current.lost_ago == LONG && !current.wary && !long_hold;
      printf("step: the long lease, unused for long, drops off the list\n");
      current.lists_long = false;
      each_broker { brokers[i].heard_long = false }
      brokers[0].doubts = brokers[0].era != STOPPED && has(OLD_CHECK_DOUBT)
    }
  :: d_step {
      faults_left > 0;
      printf("step: master %d is flushed, or restarts empty\n", named);
      strike(EMPTYING);
      wipe(named)
    }
  :: d_step {
      faults_left > 0 && current.record != MISSING;
      printf("step: master %d restarts from a snapshot, or a lagging replica replaces it\n", named);
      strike(ROLLBACK);
      roll_back(named)
    }
  :: d_step {
      faults_left > 0 && current.record == OWN;
      printf("step: master %d hands over to a replica that has everything\n", named);
      strike(HANDOVER);
      current.record = FOREIGN; current.whole = true
    }
  :: d_step {
      faults_left > 0 && current.record != MISSING;
      printf("step: master %d stays alive, and the address flips to its lagging replica\n", named);
      strike(FAILOVER);
      roll_back(1 - named);
      flip()
    }
  :: d_step {
      faults_left > 0;
      printf("step: master %d stays alive, and the address flips to an empty server\n", named);
      strike(FLIP);
      wipe(1 - named);
      flip()
    }
  :: d_step {
      faults_left > 0 && has_flipped;
      printf("step: the address flips back to master %d\n", 1 - named);
      strike(FLIP_BACK);
      flip()
    }
  od
}

init {
  atomic {
    read_switches();
    run world();
    run broker(0); run broker(1); run broker(2)
  }
}
