-- Puts back the holds that Redis may have forgotten. It is part of verbs.lua, for a batch in a quiet
-- period or on a Redlock node.
local function restoring_module(record, locks, take_over, extend)
  local find, HELD, ENDED = record.find, locks.HELD, locks.ENDED
  local restorer = {}
  local RELEASED = 0 -- a tombstone's `since`, unless an eviction left it

  -- A request_id can give the id to a later hold, which an earlier one's tombstone must not bar.
  -- That hold has a higher fence, unless it is a re-entry. No release ends a keep.
  local function bars(tombstone, op)
    if tombstone.since == RELEASED and (op.only_checks or op.adopts) and op.keep > 0 then return false end
    return tombstone.fence == op.fence and (tombstone.repeated == 0 or op.party.reentry == record.NONE)
  end

  -- It never refuses, and evicts nobody.
  local function restore(lock, op)
    local party = find(lock, op.party.id)
    if party and (party.fence > op.fence or party.state == ENDED and bars(party, op)) then return end
    local expires = now + math.max(op.lease, 1)
    if party and (party.fence < op.fence or party.state == ENDED) then
      -- A keep takes over the work of its hold's tombstone.
      if op.keep > 0 and party.fence == op.fence then expires = math.max(expires, party.expires) end
      locks.remove(lock, party)
      party = false
    end
    if not party then
      party = op.party
      party.fence, party.since = op.fence, math.min(math.floor(op.fence / 1000), now)
      party.repeated, party.agreed = op.repeatable and 1 or 0, quorum == 1 or nil
      locks.enter(lock, party, HELD, expires)
    elseif party.state == HELD then
      if op.owned then take_over(lock, op, party) end
      if op.party.watched then party.ticket, party.watched = op.party.ticket, true end
      extend(lock, party, now + op.lease)
      record.save(lock, party)
    end
    lock.restored[party.mode + 1] = math.max(lock.restored[party.mode + 1], party.fence)
    lock.touched, lock.compact, lock.has_restored = true, false, 1
  end

  -- For a hold that the other Redlock nodes have.
  local function has_room(lock, op)
    return now <= void_after and (locks.fits(lock, op.party) or locks.reentry(lock, op.party) == op.fence)
  end

  function restorer.restore_if_due(lock, op)
    if restoring or op.adopts and has_room(lock, op) then restore(lock, op) end
  end

  -- Leaves a tombstone, unless a later hold or wait has the id. `hold` is what has ended, if it was there.
  function restorer.bury(lock, op, hold)
    local fence = math.max(op.fence, hold and hold.fence or 0)
    local party = op.party
    local other = find(lock, party.id)
    if other and (other.state ~= ENDED or other.fence >= fence) then return end
    if other then locks.remove(lock, other) end
    party.fence, party.repeated = fence, op.repeats and op.repeatable and 1 or 0
    party.since = RELEASED
    hold = hold or { expires = now + op.lease, watched = party.watched }
    locks.enter(lock, party, ENDED, tombstone_end(hold))
  end

  return restorer
end
