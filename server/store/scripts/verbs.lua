-- What a broker can ask of a lock. Each verb takes the lock and the operation, whose `party` is
-- the caller, and returns a result. Running one again, or late, does no harm.
local function verbs_module(expiries, record, locks)
  local find, save, NONE = record.find, record.save, record.NONE
  local WAITING, RESERVED, HELD, KEPT, ENDED =
    locks.WAITING, locks.RESERVED, locks.HELD, locks.KEPT, locks.ENDED
  local MOST_LISTED = 10000
  local restoring = closed == 1 and now < opens_at
  local verbs = {}

  local function lease_end(op)
    return op.ends_at > 0 and math.min(now + op.lease, op.ends_at) or now + op.lease
  end

  local function holding(party, old_fence, text)
    return result(DONE, party.expires - now, party.fence, party.since, old_fence, text)
  end

  local function extend(lock, party, expires)
    if expires <= party.expires then return end
    party.expires = expires
    save(lock, party)
  end

  -- Tells the head of the queue when a holder may next lapse.
  local function refusal(lock, outcome, party)
    local first = lock.entries > 0 and lock.head == party.id
    return result(closed == 1 and CLOSED or outcome, first and lock.next_due - now or 0)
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

  -- Whether this call's earlier attempt was granted, unheard, on terms that no longer hold: on a
  -- master that had lost data, or in a Redlock vote that failed.
  local function is_void_grant(op, party)
    return party.ticket == op.party.ticket and party.repeated == 0
      and (closed == 1 or (quorum == 1 and op.party.attempt > party.attempt))
  end

  function verbs.A(lock, op) -- acquire
    if now > void_after then return result(VOID) end
    local party = find(lock, op.party.id)
    if party and party.state == ENDED then
      locks.remove(lock, party)
      party = false
    end
    if party and party.state <= HELD and not op.repeatable then take_over(lock, op, party) end
    if party and party.state == HELD and is_void_grant(op, party) then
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
      if party.expires < now + locks.WAITER_LIFE * 3 / 4 then locks.drop_dead_behind(lock, party) end
      party.expires = math.max(party.expires, now + locks.WAITER_LIFE)
      save(lock, party) -- its ticket may be new
    elseif lock.waiters >= queue_limit and not reserved then
      return result(QUEUE_FULL)
    else
      locks.enqueue(lock, party, reserved)
    end
    lock.heard = now
    return refusal(lock, QUEUED, party)
  end

  -- Puts back a hold that Redis may have forgotten. It never refuses, and evicts nobody.
  local function restore(lock, op)
    local party = find(lock, op.party.id)
    -- A request_id can give the id to a later hold, which an earlier one's tombstone must not bar.
    if party and (party.fence > op.fence or party.state == ENDED and party.fence == op.fence) then return end
    if party and party.fence < op.fence then
      locks.remove(lock, party)
      party = false
    end
    if not party then
      party = op.party
      party.fence, party.since = op.fence, math.min(math.floor(op.fence / 1000), now)
      party.repeated, party.agreed = op.repeatable and 1 or 0, quorum == 1 or nil
      locks.enter(lock, party, HELD, now + math.max(op.lease, 1))
    elseif party.state == HELD then
      if op.owned then take_over(lock, op, party) end
      if op.party.watched then party.ticket, party.watched = op.party.ticket, true end
      extend(lock, party, now + op.lease)
      save(lock, party)
    end
    locks.note_restored(lock, party)
  end

  -- For a hold that the other Redlock nodes have.
  local function has_room(lock, op)
    return now <= void_after and (locks.fits(lock, op.party) or locks.reentry(lock, op.party) == op.fence)
  end

  -- The party that the operation means, in any state; a fence of 0 means any with the id.
  local function named(lock, op)
    if op.restorable and (restoring or op.adopts and has_room(lock, op)) then restore(lock, op) end
    local party = find(lock, op.party.id)
    if not party or op.fence == 0 or op.fence == party.fence then return party end
    -- A Redlock node may have missed the fence that the others agreed on.
    local same_hold = not op.repeatable or party.fence < op.fence
      or op.owned and party.ticket == op.party.ticket
    return quorum == 1 and same_hold and party
  end

  function verbs.N(lock, op, describes) -- renew
    local party = named(lock, op)
    -- Another broker may be about to restore it.
    if not party and restoring then return result(CLOSED) end
    if not party or party.state ~= HELD then return result(GONE) end
    if locks.is_superseded(lock, party) then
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

  -- Leaves a tombstone, unless a later hold or wait has the id.
  local function bury(lock, party, fence)
    local other = find(lock, party.id)
    if other and (other.state ~= ENDED or other.fence >= fence) then return end
    if other then locks.remove(lock, other) end
    party.fence = fence
    locks.enter(lock, party, ENDED, opens_at)
  end

  function verbs.R(lock, op) -- release
    op.lease = op.keep -- for which it may be restored first
    local party = named(lock, op)
    if party and party.state > HELD then
      if party.state == ENDED then
        if restoring then extend(lock, party, opens_at) end -- the quiet period may be a longer one
        return result(GONE)
      end
      if restoring and op.restorable then extend(lock, party, now + op.keep) end
      return result(STILL_KEPT, party.expires - now, party.fence)
    end
    local held = party and party.state == HELD
    if party then locks.remove(lock, party) end
    if held and party.watched and party.ticket ~= op.party.ticket then
      batch.notices[party.ticket] = 'R'
    end
    local ended = held and holding(party, true, op.keep > 0 and record.party_text(party) .. party.note or nil)
    if held and op.keep > 0 then
      party.ticket, party.watched = op.party.ticket, false
      locks.enter(lock, party, KEPT, now + op.keep)
    elseif restoring and (held or op.fence > 0) then
      bury(lock, op.party, math.max(op.fence, held and party.fence or 0))
    end
    return ended or result(GONE)
  end

  function verbs.U(lock, op) -- undo: take back what this call's attempts so far have left
    local party = find(lock, op.party.id)
    if not party or party.state > HELD or party.ticket ~= op.party.ticket or party.repeated == 1
      or party.attempt > op.party.attempt then
      return result(GONE)
    end
    locks.remove(lock, party)
    -- Waking waiters for a failed vote would set them all spinning.
    lock.silent = op.silent
    return result(DONE)
  end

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

  local function listed(party)
    return struct.pack('>c12BBI4I7I6I6I4c0', party.id, party.state, party.mode, party.permits, party.fence,
      math.max(now - party.since, 0), math.max(party.expires - now, 0), #party.note, party.note)
  end

  local function listing(lock, parties)
    local capacity = lock.permits > 0 and locks.capacity(lock, math.huge) or 0
    local reserved = 0
    for index, party in ipairs(parties) do
      if party.state == RESERVED then reserved = reserved + 1 end
      parties[index] = listed(party)
    end
    return result(DONE, 0, 0, 0, false,
      struct.pack('>I4I4I4', capacity, lock.holders, lock.waiters + reserved) .. table.concat(parties))
  end

  local function in_heap(lock, most, wanted)
    local parties = {}
    for position = 1, math.min(lock.entries, most) do
      local party = find(lock, expiries.id_at(lock, position))
      if wanted(party) then parties[#parties + 1] = party end
    end
    return parties
  end

  function verbs.I(lock) -- inspect
    local parties = in_heap(lock, MOST_LISTED, function(party) return party.state ~= ENDED end)
    local id = lock.head
    for _ = 1, math.min(lock.waiters, MOST_LISTED) do
      local party = find(lock, id)
      if party.state == WAITING and locks.waiter_expiry(lock, party) > now then
        parties[#parties + 1] = party
      end
      id = party.behind
    end
    return listing(lock, parties)
  end

  function verbs.E(lock, op) -- evict
    local parties = in_heap(lock, lock.entries, function(party)
      return (party.state == HELD or party.state == KEPT) and (op.fence == 0 or op.fence == party.fence)
    end)
    local evicted = listing(lock, { unpack(parties, 1, math.min(#parties, 7000)) })
    for _, party in ipairs(parties) do
      locks.remove(lock, party)
      batch.notices[party.ticket] = 'E'
      if restoring then locks.enter(lock, party, ENDED, opens_at) end
    end
    return evicted
  end

  return verbs
end
