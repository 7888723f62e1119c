/* A broker's check of its master: scripts/master.lua, scripts/depose.lua and gate.cc. */

/* The era in the record of master m is gone. If `continued`, a handover follows it. */
inline end_era(m, continued) {
  each_broker {
    if
    :: brokers[i].era == STOPPED
    :: brokers[i].era != STOPPED && brokers[i].at == m ->
      brokers[i].era = (continued && brokers[i].era == SAME -> PRIOR : OTHER)
    :: else ->
      brokers[i].sighting = (continued && brokers[i].sighting == SINCE_ERA -> SINCE_PRIOR : EARLIER)
    fi
  }
}

inline drop_handover(m) {
  masters[m].handover = false;
  masters[m].prior_opens_in = 0;
  masters[m].prior_lost_ago = 0
}

/* close_until(lost_at + quiet) */
inline close() {
  master.opens_in = max(master.opens_in, quiet - master.lost_ago);
  when(quiet == LONG && master.lost_ago < LONG && (master.lost_ago == 0 || has(LATE_LISTING)),
       master.lists_long = true)
}

/* `vouches`: only a handover may have lost data, and it can be proven not to have. */
inline begin_era() {
  vouches = master.record == FOREIGN && !master.deposed && (master.whole || !has(HANDOVER_PROOF)) &&
    (is_new || me.era == SAME || !has(PRIOR_ERA));
  drop_handover(me.at);
  if
  :: vouches ->
    master.handover = true;
    master.prior_opens_in = master.opens_in;
    master.prior_lost_ago = master.lost_ago
  :: else -> when(me.at == named, master.absence = NO_ABSENCE)
  fi;
  end_era(me.at, vouches);
  master.opens_in = 0;
  master.lost_ago = 0;
  master.proven = false;
  master.deposed = false;
  master.wary = false;
  close()
}

/* The broker finds another era than it remembers. */
inline join_era() {
  when(me.era == OTHER && has(PRIOR_ERA), drop_handover(me.at));
  when(began_before, master.absence = NO_ABSENCE);
  when(master.lost_ago == LONG, me.must_know = false);
  when(me.era == OTHER && knows_long, master.told_late = false);
  if
  :: master.proven && (me.era == PRIOR || !has(PRIOR_ERA))
  :: else ->
    if
    :: began_before && has(OLDER_ERA) ->
      if
      :: master.opens_in > 0 ->
        drop_handover(me.at);
        master.opens_in = max(master.opens_in, quiet);
        when(quiet == LONG, master.lists_long = true)
      :: else -> begin_era()
      fi
    :: else -> when(has(LATE_LENGTHENING), close())
    fi
  fi
}

/* The old master has shown that the handover lost nothing. */
inline accept_proof() {
  master.opens_in = (has(CARRY_OVER) -> master.prior_opens_in : 0);
  master.lost_ago = master.prior_lost_ago;
  master.proven = true;
  each_broker { when(brokers[i].sighting == SINCE_PRIOR, brokers[i].sighting = SINCE_ERA) }
  drop_handover(me.at)
}

/* One run of master.lua, and what the broker then believes. */
inline check(has_proof) {
  is_new = me.era == STOPPED;
  listed_before = master.lists_long || master.record == MISSING;
  quiet = (has(LONGEST_LEASE) && (knows_long || master.lists_long) -> LONG : lease);
  if
  :: master.record == MISSING && is_new && !has(MISSING_RECORD) -> master.lost_ago = LONG
  :: else ->
    if
    :: master.record == MISSING || master.deposed ||
       master.record == FOREIGN && has(NAMED_PROCESS) -> begin_era()
    :: else ->
      if
      :: is_new ->
        when(master.opens_in > 0 && !master.proven && has(NEWCOMER_LENGTHENING), close())
      :: me.era == PRIOR || me.era == OTHER -> join_era()
      :: me.era == SAME -> when(has_proof, accept_proof())
      fi
    fi
  fi;
  when(is_new && is_long && long_hold && !listed_before &&
       (master.opens_in == 0 || master.proven || master.handover), master.told_late = true);
  master.record = OWN;
  master.whole = false;
  master.lists_long = master.lists_long || is_long;
  when(master.lists_long && !listed_before, master.wary = true);
  when(!master.lists_long && quiet == SHORT && master.opens_in > SHORT, master.opens_in = SHORT);

  me.era = SAME;
  me.doubts = false;
  me.saw_open = !has(BATCH_CHECK) && master.opens_in == 0;
  if
  :: is_long ->
    when(has(LONGER_LEASE_WAIT) && (is_new || has(WAIT_ON_RETURN)), me.wary = master.wary)
  :: else ->
    me.heard_long = master.lists_long;
    me.attentive = !me.heard_long;
    me.must_know = me.must_know || long_hold && me.heard_long
  fi;
  quiet = 0; is_new = false; began_before = false; listed_before = false; vouches = false
}

/* A new connection to the address, and the check that follows it. */
inline dial() {
  when(me.at != named && me.era != STOPPED, me.era = OTHER);
  began_before = me.at != named && me.sighting == SINCE_ERA;
  me.at = named;
  check(false);
  /* It matters only if the address can still return to the other master. */
  me.sighting = (faults_left == 0 || spare.record == MISSING -> EARLIER : SINCE_ERA)
}

/* The farewell that a broker sends to the master that it leaves. */
inline depose() {
  master.absence = NO_ABSENCE;
  if
  :: has(DEPOSING) ->
    master.deposed = true;
    master.opens_in = (knows_long -> LONG : SHORT);
    each_broker {
      when(brokers[i].era != STOPPED && brokers[i].at == me.at, brokers[i].era = OTHER)
    }
  :: else
  fi
}
