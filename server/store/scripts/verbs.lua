-- What a broker can ask of a lock. Each verb takes the lock and the operation, whose `party` is
-- the caller, and returns a result. Running one again, or late, does no harm.
-- Redis builds each function anew for every batch, so those that it has no use for are left out.
local function verbs_module(expiries, record, lives, locks)
  local find, save, NONE = record.find, record.save, record.NONE
  local WAITING, RESERVED, HELD, KEPT, ENDED =
    locks.WAITING, locks.RESERVED, locks.HELD, locks.KEPT, locks.ENDED
  local verbs = {}

  local function lease_end(op)
    return op.ends_at > 0 and math.min(now + op.lease, op.ends_at) or now + op.lease
  end

  local function holding(party, old_fence, text, fence_lives)
    return result(DONE, party.expires - now, party.fence, party.since, old_fence, text, fence_lives)
  end

  local function extend(lock, party, expires)
    if expires <= party.expires then return end
    party.expires = expires
    save(lock, party)
  end

  -- A party's `attempt` has its generation in the upper half. Generations wrap around.
  local function is_later(party, other)
    local ahead = (math.floor(party.attempt / 0x10000) - math.floor(other.attempt / 0x10000)) % 0x10000
    return ahead > 0 and ahead < 0x8000
  end

  -- Whether the operation comes from a stream that the client has since left.
  function verbs.is_overtaken(lock, op)
    -- Calls that share a request_id have generations of their own, which say nothing of each other.
    local party = op.owned and not op.repeatable and find(lock, op.party.id)
    return party and party.state <= HELD and is_later(party, op.party)
  end

  -- Gives the party to the operation's stream, if that is a later one.
  local function take_over(lock, op, party)
    if not is_later(op.party, party) then return end
    if party.ticket ~= op.party.ticket then batch.notices[party.ticket] = 'M' end
    party.ticket, party.watched, party.attempt = op.party.ticket, op.party.watched, op.party.attempt
    party.note = broker_name .. sub(party.note, struct.unpack('>I2', party.note) + 3)
    save(lock, party)
  end

  local restorer
  if closed == 1 or quorum == 1 then
    --include restoring
    restorer = restoring_module(record, locks, take_over, extend)
  end

  if wanted.A then -- luacheck: ignore 542
    --include acquire
  end

  -- The party that the operation means, in any state; a fence of 0 means any with the id.
  local function named(lock, op)
    if restorer and op.restorable then restorer.restore_if_due(lock, op) end
    local party = find(lock, op.party.id)
    if not party or op.fence == 0 or op.fence == party.fence then return party end
    -- A Redlock node may have missed the fence that the others agreed on.
    local same_hold = not (op.repeatable or op.repeats) or party.fence < op.fence
      or op.owned and party.ticket == op.party.ticket
    return quorum == 1 and same_hold and party
  end

  if wanted.N or wanted.M then
    function verbs.N(lock, op, describes) -- renew
      local party = named(lock, op)
      -- Another broker may be about to restore it.
      if not party and restoring then return result(CLOSED) end
      if not party or party.state ~= HELD then return result(GONE) end
      if locks.superseded(lock, party.mode, party.fence) then
        locks.remove(lock, party)
        return result(GONE)
      end
      if op.owned then take_over(lock, op, party) end
      if not op.only_checks then extend(lock, party, lease_end(op)) end
      -- A plain renewal sets the TTL outright, so it must not meet a lease that another extended.
      local others = party.ticket ~= op.party.ticket
      if others then lock.compact = false end
      -- A stream's lease is not cut to max_hold_ms in Redis; its broker frees it then.
      local left = (op.ends_at > 0 and math.min(party.expires, op.ends_at) or party.expires) - now
      if left <= 0 then return result(GONE) end
      return result(DONE, left, party.fence, party.since, true,
        (others or describes) and record.party_text(party) .. party.note)
    end

    function verbs.M(lock, op) -- resume
      -- A stale snapshot may show a hold that has ended, so only the client's word counts for now.
      if closed == 1 and not op.restorable then return result(CLOSED) end
      op.owned = true
      if verbs.is_overtaken(lock, op) then return result(MOVED) end
      return verbs.N(lock, op, true)
    end
  end

  if wanted.R then
    function verbs.R(lock, op) -- release
      op.lease = math.max(op.lease, op.keep) -- for which it may be restored first
      local party = named(lock, op)
      if party and party.state > HELD then
        -- The quiet period may be a longer one by now.
        if restoring and (party.state == ENDED or op.repeats) then extend(lock, party, opens_at) end
        if party.state == ENDED then return result(GONE) end
        if restoring and op.restorable then extend(lock, party, now + op.keep) end
        return result(STILL_KEPT, party.expires - now, party.fence, party.since, false,
          record.party_text(party) .. party.note)
      end
      -- Only a hold can become a keep, and another broker may be about to restore it.
      local by_token = not (op.owned or op.restorable or op.repeats)
      if not party and restoring and op.keep > 0 and by_token then return result(CLOSED) end
      -- See Party::may_recur.
      if party and op.repeats and op.repeatable and party.reentry ~= NONE then return result(GONE) end
      local held = party and party.state == HELD
      if party then locks.remove(lock, party) end
      if held and party.watched and party.ticket ~= op.party.ticket then
        batch.notices[party.ticket] = 'R'
      end
      -- In a quiet period, the other holds may be yet to be restored.
      local ended = held and holding(party, true, op.keep > 0 and record.party_text(party) .. party.note,
        party.reentry ~= NONE and (closed == 1 or locks.group_of(lock, party) > 0))
      if held and op.keep > 0 then
        -- It is the tombstone too of a hold that a late restore could otherwise revive.
        local buries = restoring and not party.watched and party.expires > opens_at
        party.ticket, party.watched = op.party.ticket, false
        locks.enter(lock, party, KEPT, math.max(now + op.keep, buries and opens_at or 0))
      elseif restoring and (held or op.fence > 0) then
        restorer.bury(lock, op, held and party)
      end
      return ended or result(GONE)
    end
  end

  if wanted.U then
    function verbs.U(lock, op) -- undo: take back what this call's attempts so far have left
      local party = find(lock, op.party.id)
      if not party or party.state > HELD or party.ticket ~= op.party.ticket or party.repeated == 1
        or party.attempt > op.party.attempt then
        return result(GONE)
      end
      locks.remove(lock, party)
      -- Waking waiters for a failed vote would set them all spinning.
      lock.silent = op.silent
      return result(DONE, 0, 0, 0, false, false, party.reentry ~= NONE and locks.group_of(lock, party) > 0)
    end
  end

  if wanted.F then
    function verbs.F(lock, op) -- set the fence that a Redlock vote chose; the first to do so wins
      local party = find(lock, op.party.id)
      if not party or party.state ~= HELD or party.attempt > op.party.attempt
        and party.ticket == op.party.ticket then
        return result(GONE)
      end
      if not party.agreed then
        locks.remove(lock, party)
        party.fence, party.agreed = op.fence, true
        locks.enter(lock, party, HELD, party.expires)
      end
      return holding(party)
    end
  end

  return verbs
end
