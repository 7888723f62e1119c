-- The verb that takes a lock or queues for it. It is part of verbs.lua.

-- Tells the head of the queue when a holder may next lapse, and a waiter when its broker's life began.
local function refusal(lock, outcome, party, life_began)
  return result(closed == 1 and CLOSED or outcome, lock.head == party.id and locks.next_lapse_in(lock) or 0,
    0, life_began)
end

-- An acquire that finds its own id already granted: a retry, or a repeat of a request_id.
local function acquire_again(lock, op, party)
  local retry = party.ticket == op.party.ticket
  if closed == 1 or party.state == KEPT or not locks.still_fits(lock, party) then
    return refusal(lock, op.waits and QUEUED or BUSY, party)
  end
  if retry then
    party.attempt = math.max(party.attempt, op.party.attempt)
    extend(lock, party, lease_end(op))
  else
    -- Two calls may now rely on it, so that neither frees it by being cancelled.
    party.repeated, lock.compact = 1, false
  end
  save(lock, party)
  return holding(party, party.agreed or (quorum == 0 and not retry))
end

-- Whether the lapsed or the dead, whom there has been no time to drop, may be all that is in the way.
local function is_clearing(lock)
  return lock.entries > 0 and find(lock, expiries.id_at(lock, 1)).expires <= now
    or lock.head ~= NONE and locks.waiter_expiry(lock, find(lock, lock.head)) <= now
end

function verbs.A(lock, op) -- acquire
  if now > void_after then return result(VOID) end
  local party = find(lock, op.party.id)
  if party and party.state == ENDED then
    locks.remove(lock, party)
    party = false
  end
  if party and party.state <= HELD and not op.repeatable then take_over(lock, op, party) end
  -- This call's earlier attempt may have been granted, unheard, on terms that no longer hold: on a
  -- master that had lost data, or in a Redlock vote that failed.
  if party and party.state == HELD and party.ticket == op.party.ticket and party.repeated == 0
    and (closed == 1 or (quorum == 1 and op.party.attempt > party.attempt)) then
    locks.remove(lock, party)
    party = false
  end
  if party and party.state >= HELD then return acquire_again(lock, op, party) end
  if not party and out_of_memory then return result(OUT_OF_MEMORY) end

  local reserved, queued = party and party.state == RESERVED, party and party.state == WAITING
  party = party or op.party
  party.ticket, party.watched = op.party.ticket, op.party.watched

  local fence, upgrade = locks.reentry(lock, party)
  local its_turn = reserved or (lock.head == NONE and not op.only_reenters)
  local granted = closed == 0 and not upgrade and (fence or (its_turn and locks.fits(lock, party)))
  if lock.unfinished and closed == 0 and not granted and (upgrade or not (op.waits or queued or reserved))
    and is_clearing(lock) then
    return result(CLEARING)
  end
  if (reserved and not granted) or (queued and (granted or upgrade or not op.waits)) then
    locks.remove(lock, party)
  end
  if upgrade then return result(UPGRADE) end
  if granted then
    if not fence then batch.fence = batch.fence + 1 end
    party.fence, party.since = fence or batch.fence, now
    locks.enter(lock, party, HELD, lease_end(op), reserved)
    if batch.notices[party.ticket] == 'W' then batch.notices[party.ticket] = nil end
    return holding(party, fence)
  end

  if not op.waits then return refusal(lock, BUSY, party) end
  if queued then
    party.expires = math.max(party.expires, now + locks.WAITER_LIFE)
    save(lock, party) -- its ticket may be new
  elseif lock.waiters >= queue_limit and not reserved then
    return result(QUEUE_FULL)
  else
    locks.enqueue(lock, party, reserved)
  end
  lock.heard = now
  local ends, _, began = lives.of(lock, own_instance)
  if ends < now + locks.WAITER_LIFE * 2 / 3 then
    began = lives.set(lock, own_instance, now + locks.WAITER_LIFE)
  end
  return refusal(lock, QUEUED, party, began)
end
