-- Sticky locks. A lender is a broker's own hold, which it lends to its callers; see core/sticky.
-- It is marked by having a permit though it is no semaphore. In the full form, the field `lenders`
-- has the id of each one that holds the lock, and perhaps of some that no longer do.
local function lending_module(verbs, record, locks)
  local find, HELD = record.find, locks.HELD
  local ID_SIZE, LENT, AWAITED = 12, 64, 128 -- the last two are added to an outcome
  local lending = {}

  local function holder(lock, id)
    local party = find(lock, id)
    return party and party.state == HELD and party
  end

  local function set_lenders(lock, ids)
    if ids == (lock.lenders or '') then return end
    lock.lenders, lock.others.lenders, lock.touched = ids ~= '' and ids, ids ~= '' and ids, true
  end

  -- Makes a loan a hold of its own, beside its lender, which has kept everyone else out since.
  function lending.settle(lock, op, verb, lender_id)
    local vouched_for = op.restorable or verb == 'M' and closed == 0
    if not vouched_for or find(lock, op.party.id) or not holder(lock, lender_id) then return end
    op.party.fence = op.fence
    locks.enter(lock, op.party, HELD, now + math.max(op.lease, 1))
  end

  local function note_lender(lock, id)
    local ids = lock.lenders or ''
    local at = string.find(ids, id, 1, true)
    if holder(lock, id) then
      if not at then set_lenders(lock, ids .. id) end
    elseif at then
      set_lenders(lock, sub(ids, 1, at - 1) .. sub(ids, at + ID_SIZE))
    end
  end

  local function is_lent(lock)
    while lock.lenders and not holder(lock, sub(lock.lenders, 1, ID_SIZE)) do
      set_lenders(lock, sub(lock.lenders, ID_SIZE + 1))
    end
    return lock.lenders
  end

  local function recall(lock)
    for at = 1, #lock.lenders, ID_SIZE do
      local lender = holder(lock, sub(lock.lenders, at, at + ID_SIZE - 1))
      if lender then batch.notices[lender.ticket] = batch.notices[lender.ticket] or 'C' end
    end
  end

  -- After an operation: recalls the lenders if it began a queue, and returns its outcome with what
  -- the caller should know of them. An operation on a loan hears only of that loan's lender.
  function lending.conclude(lock, party, lender_id, was_awaited, outcome)
    if record.lends(party) then note_lender(lock, party.id) end
    local lent, awaited = is_lent(lock), lock.waiters > 0
    if lent and awaited and not was_awaited then recall(lock) end
    if lender_id then lent = holder(lock, lender_id) end
    local marks = (lent and LENT or 0) + (awaited and AWAITED or 0)
    return string.char(string.byte(outcome) + marks) .. sub(outcome, 2)
  end

  function verbs.Q(lock, op) -- whether the party's re-entry key has a hold
    local fence, upgrade = locks.reentry(lock, op.party)
    return result((fence or upgrade) and DONE or GONE)
  end

  return lending
end
