-- The verbs that keep a lock in order while nobody takes or frees it. It is part of general.lua.
local function upkeep_module(verbs, expiries, record, lives, locks)
  local find, NONE = record.find, record.NONE
  local MOST_SEARCHED = 128
  local SWEEP = '>c12I6' -- the next waiter to look at, and when the sweep began or may begin
  local WAITERS_PER_MS = 2 -- the pause after a sweep, so that sweeps take a hundredth of Redis's time

  -- An acquire renews a life only once a third of it has passed, so a waiter can outlast it by that.
  local function first_life_ended_by(lock, time)
    return lock.lives ~= ''
      and select(4, struct.unpack(lives.LIFE, lock.lives)) + locks.WAITER_LIFE / 3 <= time
  end

  -- Once a broker's life has ended, drops the dead from all of the queue. Otherwise a broker that
  -- keeps crashing could fill the queue of a lock that is held for long.
  local function sweep_queue(lock)
    if not first_life_ended_by(lock, now) or lock.spared_until > now then return end
    local id, began = struct.unpack(SWEEP, record.other(lock, 'sweep') or pack(SWEEP, NONE, 0))
    if id == NONE and began > now and began <= now + lock.waiters / WAITERS_PER_MS then return end
    if id == NONE then began = now end
    local party = id ~= NONE and find(lock, id)
    if not party or party.state ~= locks.WAITING then id = lock.head end
    while id ~= NONE and locks.has_time(lock) do
      party = find(lock, id)
      id = party.behind
      if locks.waiter_expiry(lock, party) <= now then locks.remove(lock, party) end
    end
    if id == NONE then
      while first_life_ended_by(lock, began) do lock.lives = sub(lock.lives, lives.SIZE + 1) end
      lock.others.lives, began = lock.lives, now + math.floor(lock.waiters / WAITERS_PER_MS)
    end
    lock.others.sweep, lock.touched = pack(SWEEP, id, began), true
  end

  -- Wakes the calling broker's reserved waiters again, as a wake-up can be lost. Returns the holders'
  -- ids and re-entry keys, with which its other waiters could enter, and whether that is final.
  local function review_holders(lock)
    local passes = {}
    for position = 1, math.min(lock.entries, MOST_SEARCHED) do
      if position > 1 and batch.work > MOST_WORK then return table.concat(passes), false end
      local party = find(lock, expiries.id_at(lock, position))
      if party.state == locks.RESERVED and sub(party.ticket, 1, 8) == own_instance then
        locks.wake(party)
      elseif party.state == locks.HELD then
        passes[#passes + 1] = party.id .. (party.reentry ~= NONE and party.reentry or '')
      end
    end
    return table.concat(passes), lock.entries == lock.holders
  end

  -- Re-check, for all of a broker's waiters. The party is its first, `lease` is its life, and the
  -- argument is the bookmark that the last re-check gave: a head of the queue at which the holders
  -- have been reviewed. The result has the next bookmark, and then what the review found.
  function verbs.L(lock, op)
    if lock.stored ~= 'full' then return result(GONE) end
    local began = lives.set(lock, own_instance, now + op.lease)
    lock.heard = now
    local first = find(lock, op.party.id)
    if not first then return result(GONE) end
    -- Another call with its request_id may have taken its place, or the lock.
    if first.ticket ~= op.party.ticket then locks.wake(op.party) end
    -- An older broker goes by this alone.
    if first.state == locks.WAITING then
      first.expires = math.max(first.expires, now + locks.WAITER_LIFE)
      record.save(lock, first)
    end
    sweep_queue(lock)
    local passes, settled = '', true
    if lock.entries > lock.holders or lock.head ~= op.party.note then
      passes, settled = review_holders(lock)
    end
    local leads = lock.head ~= NONE and sub(find(lock, lock.head).ticket, 1, 8) == own_instance
    return result(QUEUED, leads and locks.next_lapse_in(lock) or 0, 0, began, false,
      (settled and lock.head or NONE) .. passes)
  end

  -- Tidy: one more slice of the chores that an earlier batch left unfinished.
  function verbs.T(lock)
    local turn, lapses = record.other(lock, 'turn'), locks.lapses()
    lock.unfinished = false
    if lapses.is_taken(turn) and sub(turn, 7) ~= 'T' .. own_instance then return result(DONE) end
    lapses.drop_all(lock)
    locks.advance(lock)
    sweep_queue(lock)
    if turn or lock.unfinished then lapses.take_turn(lock, lock.unfinished and 'T') end
    return result(DONE)
  end
end
