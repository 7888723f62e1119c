-- One lock: its holders, its queue, and the rule that says who may enter.
local function lock_module(fields, expiries, record, lives, backup)
  local find, save, NONE = record.find, record.save, record.NONE
  local EXCLUSIVE, SHARED, SEMAPHORE = 0, 1, 2
  -- Every state but WAITING is in the heap. RESERVED takes up room for a woken waiter, KEPT for a
  -- hold released with keep_ms. ENDED takes none, and bars a released hold from being restored.
  local WAITING, RESERVED, HELD, KEPT, ENDED = 1, 2, 3, 4, 5
  local WAITER_LIFE = 3000 -- three re-checks
  local MOST_CAPACITIES, MOST_SEARCHED = 64, 128
  -- More waiters are woken as these come in, so that none waits behind a crowd until it lapses.
  local MOST_RESERVED = 512
  local FREE_CHORES = 4 -- for each lock, so that a small one never waits for a later batch
  local CROWD, TURN = 400, 250

  -- Whether the batch may take one more step of a job whose length depends on the lock's size.
  -- If not, the lock is `unfinished`, and the broker goes on with it in batches to come.
  local function has_time(lock)
    lock.chores = lock.chores + 1
    if batch.work < MOST_WORK or lock.chores <= FREE_CHORES then return true end
    lock.unfinished = true
    return false
  end

  -- The fence of the holds with the party's re-entry key, and how many are exclusive and shared.
  local function group_of(lock, party)
    if party.reentry == NONE then return 0, 0, 0 end
    lock.groups = lock.groups or {}
    local text = lock.groups[party.reentry]
    if text == nil then
      text = fields.get(lock, 'r' .. party.reentry)
      lock.groups[party.reentry] = text
    end
    if not text then return 0, 0, 0 end
    return struct.unpack('>I7I4I4', text)
  end

  -- Adds (1) or takes away (-1) the room that a party takes up.
  local function count(lock, party, sign)
    local state, mode = party.state, party.mode
    if state == ENDED then return end
    if mode == EXCLUSIVE then
      lock.exclusive = lock.exclusive + sign
    elseif mode == SHARED then
      lock.shared = lock.shared + sign
    else
      local stated = (lock.capacities[party.capacity] or 0) + sign
      lock.capacities[party.capacity] = stated > 0 and stated or nil
      lock.permits = lock.permits + sign * party.permits
    end
    if state == RESERVED then return end
    lock.holders = lock.holders + sign
    if state == HELD and party.reentry ~= NONE then
      local fence, exclusive, shared = group_of(lock, party)
      if mode == EXCLUSIVE then exclusive = exclusive + sign else shared = shared + sign end
      lock.groups[party.reentry] = exclusive + shared > 0 and
        pack('>I7I4I4', math.max(fence, party.fence), exclusive, shared)
    end
  end

  -- The smallest capacity that a holder states, or `capacity` if that is smaller.
  local function least_capacity(lock, capacity)
    local distinct = 0
    for stated in pairs(lock.capacities) do
      capacity, distinct = math.min(capacity, stated), distinct + 1
    end
    return capacity, distinct
  end

  -- The admission rule.
  local function fits(lock, party)
    if lock.exclusive > 0 then return false end
    if party.mode == SHARED then return lock.permits == 0 end
    if lock.shared > 0 then return false end
    if party.mode == EXCLUSIVE then return lock.permits == 0 end
    local capacity, distinct = least_capacity(lock, party.capacity)
    return lock.permits + party.permits <= capacity
      and (distinct < MOST_CAPACITIES or lock.capacities[party.capacity] ~= nil)
  end

  -- The same, for a party whose own reservation may be in the way.
  local function fits_now(lock, party)
    if party.state ~= RESERVED then return fits(lock, party) end
    count(lock, party, -1)
    local fit = fits(lock, party)
    count(lock, party, 1)
    return fit
  end

  -- Whether a conflicting hold with a higher fence was restored. Permits never conflict.
  local function outranked(lock, mode, fence)
    for other = EXCLUSIVE, SEMAPHORE do
      if (other ~= mode or mode == EXCLUSIVE) and lock.restored[other + 1] > fence then return true end
    end
    return false
  end

  -- That proves that a hold had ended, except on one Redlock node.
  local function superseded(lock, mode, fence) return quorum == 0 and outranked(lock, mode, fence) end

  -- The fence with which the party re-enters, if it may; and whether it asks for an upgrade.
  local function reentry(lock, party)
    local fence, exclusive = group_of(lock, party)
    if fence == 0 or outranked(lock, exclusive > 0 and EXCLUSIVE or SHARED, fence) then return nil end
    if party.mode == EXCLUSIVE and exclusive == 0 then return nil, true end
    return fence
  end

  -- Whether a holder may be beside the others. Only restoring can make that false.
  local function still_fits(lock, party)
    if lock.has_restored == 0 then return true end
    count(lock, party, -1)
    local fit = fits(lock, party) or group_of(lock, party) == party.fence
    count(lock, party, 1)
    return fit and not outranked(lock, party.mode, party.fence)
  end

  -- A `reserved` party keeps its entry in the heap, unless that would be too late.
  local function enter(lock, party, state, expires, reserved)
    local keeps_entry = reserved and expires >= party.expires
    if reserved then count(lock, party, -1) end
    if reserved and not keeps_entry then expiries.remove(lock, party.id) end
    party.state, party.expires = state, expires
    count(lock, party, 1)
    if not keeps_entry then expiries.add(lock, party.id, expires) end
    save(lock, party)
    if state == HELD or state == KEPT then lock.holders_changed = true end
  end

  -- Makes `behind` follow `ahead` in the queue; NONE stands for its ends.
  local function link(lock, ahead, behind)
    if ahead == NONE then
      lock.head = behind
    else
      local party = find(lock, ahead)
      party.behind = behind
      save(lock, party)
    end
    if behind == NONE then
      lock.tail = ahead
    else
      local party = find(lock, behind)
      party.ahead = ahead
      save(lock, party)
    end
  end

  local function enqueue(lock, party, at_head)
    party.state, party.expires = WAITING, now + WAITER_LIFE
    lock.waiters, lock.compact = lock.waiters + 1, false
    save(lock, party)
    local ahead, behind = at_head and NONE or lock.tail, at_head and lock.head or NONE
    link(lock, ahead, party.id)
    link(lock, party.id, behind)
  end

  -- A long lease that has ended must not keep the key, and so other lock clients, waiting.
  -- Leases of like length are not worth the look, and a crowd of holders would make it O(n).
  local function shorten(lock)
    local like = lock.expires - lock.next_due < lock.next_due - now + WAITER_LIFE
    local crowded = lock.entries > (batch.work < MOST_WORK and MOST_SEARCHED or FREE_CHORES)
    if lock.entries > 0 and (like or crowded) then return end
    local expires = lock.waiters > 0 and now + WAITER_LIFE or 0
    for at = 1, lock.waiters > 0 and #lock.lives or 0, lives.SIZE do
      expires = math.max(expires, (select(4, struct.unpack(lives.LIFE, lock.lives, at))))
    end
    for position = 1, lock.entries do
      expires = math.max(expires, find(lock, expiries.id_at(lock, position)).expires)
      if expires >= lock.expires then return end
    end
    lock.expires = expires
  end

  local function remove(lock, party)
    if party.state == WAITING then
      link(lock, party.ahead, party.behind)
      lock.waiters = lock.waiters - 1
    else
      count(lock, party, -1)
      expiries.remove(lock, party.id)
      if party.state == HELD or party.state == KEPT then lock.holders_changed = true end
      if party.expires >= lock.expires then lock.may_shorten = true end
    end
    record.erase(lock, party)
  end

  local function waiter_expiry(lock, party)
    return math.max(party.expires, lock.spared_until, (lives.of(lock, sub(party.ticket, 1, 8))))
  end

  -- The locks of one hold share a ticket, and news of its end matters more.
  local function wake(party)
    batch.notices[party.ticket] = batch.notices[party.ticket] or 'W'
  end

  -- Reserves the lock for the waiters at the head of the queue that may enter, and wakes them.
  local function advance(lock)
    while lock.head ~= NONE and closed == 0 do
      local party = find(lock, lock.head)
      local expires = math.min(waiter_expiry(lock, party), now + WAITER_LIFE)
      if expires > now and not fits(lock, party) then
        -- A re-entry gets no reservation, which could outlast the hold that it re-enters.
        if reentry(lock, party) then wake(party) end
        return
      end
      if expires > now and lock.entries - lock.holders >= MOST_RESERVED or not has_time(lock) then return end
      remove(lock, party)
      if expires > now then
        enter(lock, party, RESERVED, expires)
        wake(party)
      end
    end
  end

  local function lapses()
    --include lapses
  end

  -- In how many ms a holder may next lapse, or 0 if there is none.
  local function next_lapse_in(lock)
    return lock.entries == 0 and 0 or lock.next_due > now and lock.next_due - now or TURN
  end

  -- The lock at `key` as it is now. If the key is not ours it has `foreign` or `newer` set.
  local function open(key, is_rebuilt)
    local lock = record.blank_lock(key)
    local found = try('HMGET', key, 'mode', 'state', 'sole', 'note', 'owner', 'lives', 'restored', 'lenders')
    if found.err and not string.find(found.err, 'WRONGTYPE', 1, true) then error(found.err, 0) end
    local layout = found[1]
    if layout ~= LAYOUT then
      lock.newer = layout and string.find(layout, '^lockbroker:%d+$') and layout
      lock.foreign = found.err or call('EXISTS', key) == 1
      -- Only once: a key whose time has run out since `now` is gone again as soon as it is rebuilt.
      local rebuilds = backup and not lock.foreign and not is_rebuilt
      return rebuilds and backup.rebuild(key) and open(key, true) or lock
    end
    local backed_up = backup and backup.is_current(key, found[2], found[3], found[4])
    if found[2] then
      lock.copy = backed_up and copy_prefix .. key
      record.read_state(lock, found[2])
      lock.lives, lock.lenders = found[6] or '', found[8]
    else -- luacheck: ignore 542
      --include sole
    end
    -- Only an expiry that is far off is worth the look at a party.
    local far_off = lock.entries > 0 and lock.waiters == 0 and (found[3] or lock.next_due > now + 30000)
    local stamp = far_off and find(lock, expiries.id_at(lock, 1)).since or lock.heard
    if stamp > now + 1000 then -- luacheck: ignore 542
      --include rewind
    end
    if lock.entries > 0 and lock.next_due <= now then
      local chores = lapses()
      lock.unfinished = lock.entries > CROWD and chores.is_taken(fields.get(lock, 'turn'))
      if not lock.unfinished then chores.drop_all(lock) end
    end
    -- When no waiter at all has been heard, Redis itself may have stalled. They keep their places
    -- for one more re-check.
    if lock.waiters > 0 and lock.holders > 0 and lock.heard + WAITER_LIFE * 2 / 3 < now
      and lock.spared_until <= lock.heard then
      lock.spared_until, lock.touched = now + WAITER_LIFE / 2, true
      lock.expires = math.max(lock.expires, lock.spared_until)
    end
    advance(lock)
    if backup and not backed_up then lock.touched = true end
    return lock
  end

  local function close(lock)
    if not lock.touched then return end
    local only = lock.compact and lock.entries == 1 and find(lock, expiries.id_at(lock, 1))
    if lock.entries == 0 and lock.waiters == 0 then
      if not lock.stored then return end
      call('DEL', lock.key)
      if backup then backup.forget(lock.key) end
      if not lock.silent then freed[#freed + 1] = lock.key end
    elseif only and only.state == HELD then
      call('DEL', lock.key) -- a write that a full Redis allows, after which it allows the rest
      local sole, note = record.party_text(only), pack(STAMP, only.fence, only.since) .. only.note
      call('HSET', lock.key, 'mode', LAYOUT, 'sole', sole, 'note', note)
      call('PEXPIREAT', lock.key, format('%d', only.expires))
      if backup then backup.save_sole(lock.key, only.expires, sole, note) end
    else
      if lock.may_shorten then shorten(lock) end
      record.write_full(lock)
      if backup then backup.save_full(lock) end
    end
    if lock.holders_changed then changed[#changed + 1] = lock.key end
  end

  return {
    WAITING = WAITING, RESERVED = RESERVED, HELD = HELD, KEPT = KEPT, ENDED = ENDED,
    WAITER_LIFE = WAITER_LIFE, has_time = has_time, capacity = least_capacity, fits = fits_now,
    superseded = superseded, group_of = group_of, reentry = reentry, still_fits = still_fits, enter = enter,
    enqueue = enqueue, remove = remove, waiter_expiry = waiter_expiry, wake = wake, advance = advance,
    lapses = lapses, next_lapse_in = next_lapse_in, open = open, close = close,
  }
end
