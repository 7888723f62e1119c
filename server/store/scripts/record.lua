-- How a lock and its parties are stored. The full form has these fields:
--   mode     the layout
--   state    counts, the ends of the queue and the like; see STATE
--   p<id>    a holder or a waiter; see STANDING
--   r<key>   the holds that share a re-entry key: their fence, and how many of each mode
--   e…, i…   the heap of expiries.lua
--   lenders  the holders that are lenders; see lending.lua
--   lives    the brokers that wait; see lives.lua
--   sweep    how far the queue has been swept of the dead; see upkeep.lua
--   turn     who is doing a long job on the lock; see take_turn in lapses.lua
local function record_module(fields, expiries)
  local unpack_struct = struct.unpack
  local NONE = string.rep('\0', 12)
  local PARTY = '>c12c14BI4I4c12I4'
  local STANDING = '>BBI7I6I6c12c12' -- a record is this, the party and its note
  local STATE = '>I4I4I4I6I4I4c12c12I6I6I6I6I7I7I7B'

  -- The party at `offset` of `text`, and the offset after it.
  local function read_party(text, offset)
    local id, ticket, kind, permits, capacity, reentry, attempt, after =
      unpack_struct(PARTY, text, offset)
    local party = { -- a seventeenth field would double the table
      id = id, ticket = ticket, mode = kind % WATCHED, watched = kind % AGREED >= WATCHED,
      permits = permits, capacity = capacity, reentry = reentry, attempt = attempt,
      state = 0, repeated = 0, fence = 0, since = now, expires = 0, ahead = NONE, behind = NONE,
      note = '',
    }
    if kind >= AGREED then party.agreed = true end
    return party, after
  end

  local function party_text(party)
    local kind = party.mode + (party.watched and WATCHED or 0) + (party.agreed and AGREED or 0)
    return pack(PARTY, party.id, party.ticket, kind, party.permits, party.capacity, party.reentry,
      party.attempt)
  end

  local function lends(party) return party.permits > 0 and party.capacity == 0 end

  local function find(lock, id)
    local party = lock.parties[id]
    if party == nil then
      local text = fields.get(lock, 'p' .. id)
      party = false
      if text then
        local state, repeated, fence, since, expires, ahead, behind, offset =
          unpack_struct(STANDING, text)
        party, offset = read_party(text, offset)
        party.state, party.repeated, party.fence, party.since = state, repeated, fence, since
        party.expires, party.ahead, party.behind = expires, ahead, behind
        party.note = sub(text, offset)
      end
      lock.parties[id] = party
    end
    return party
  end

  -- A field that is no party's. To write one, put it in `lock.others`.
  local function other(lock, field)
    if lock.others[field] == nil then return fields.get(lock, field) end
    return lock.others[field]
  end

  local function save(lock, party)
    batch.work = batch.work + 1
    lock.parties[party.id], lock.unsaved[party.id], lock.touched = party, true, true
    if party.expires > lock.expires then lock.expires = party.expires end
  end

  local function erase(lock, party)
    batch.work = batch.work + 1
    lock.parties[party.id], lock.unsaved[party.id], lock.touched = false, true, true
  end

  local function blank_lock(key)
    return {
      key = key, complete = true, parties = {}, unsaved = {}, others = {}, lives = '',
      groups = false, -- re-entry key -> its field, for those that have been looked at
      entries = 0, stored_entries = 0, dues = {}, ids = {}, positions = {}, moved = {}, -- the heap
      exclusive = 0, shared = 0, permits = 0, -- what holders and reservations take up
      capacities = {}, -- capacity -> how many of them state it
      holders = 0, waiters = 0, head = NONE, tail = NONE,
      next_due = 0, -- the heap's first time
      expires = 0, -- the key's
      heard = 0, spared_until = 0, -- see `open` in lock.lua
      restored = { 0, 0, 0 }, -- the highest restored fence of each mode
      has_restored = 0, -- 1 once a hold has been restored
      touched = false, holders_changed = false, stored_expires = 0,
      may_shorten = false, silent = false,
      chores = 0, unfinished = false, -- see has_time in lock.lua
      stored = false, -- 'sole' or 'full'
      copy = false, -- the key of its copy, if that is current; see register.lua
      compact = true, -- whether the sole form could still say everything
    }
  end

  local function read_state(lock, text)
    local restored, offset = lock.restored, 1
    lock.entries, lock.exclusive, lock.shared, lock.permits, lock.holders, lock.waiters, lock.head,
      lock.tail, lock.next_due, lock.expires, lock.heard, lock.spared_until, restored[1],
      restored[2], restored[3], lock.has_restored, offset = unpack_struct(STATE, text, offset)
    while offset < #text do
      local capacity, count
      capacity, count, offset = unpack_struct('>I4I4', text, offset)
      lock.capacities[capacity] = count
    end
    lock.stored_entries = lock.entries
    lock.stored, lock.stored_expires, lock.complete, lock.compact = 'full', lock.expires, false, false
  end

  local function write_full(lock)
    for id in pairs(lock.unsaved) do
      local party = lock.parties[id]
      fields.set('p' .. id, party and pack(STANDING, party.state, party.repeated, party.fence,
        party.since, party.expires, party.ahead, party.behind) .. party_text(party) .. party.note)
    end
    if lock.groups then
      for key, group in pairs(lock.groups) do fields.set('r' .. key, group) end
    end
    for field, value in pairs(lock.others) do fields.set(field, value) end
    expiries.write(lock)
    local restored = lock.restored
    local state = pack(STATE, lock.entries, lock.exclusive, lock.shared, lock.permits, lock.holders,
      lock.waiters, lock.head, lock.tail, lock.next_due, lock.expires, lock.heard,
      lock.spared_until, restored[1], restored[2], restored[3], lock.has_restored)
    for capacity, count in pairs(lock.capacities) do
      state = state .. pack('>I4I4', capacity, count)
    end
    fields.set('state', state)
    if not lock.stored then fields.set('mode', LAYOUT) end
    fields.write(lock.key, lock.copy)
    if lock.expires ~= lock.stored_expires then call('PEXPIREAT', lock.key, format('%d', lock.expires)) end
  end

  return {
    NONE = NONE, read_party = read_party, party_text = party_text, find = find, other = other,
    lends = lends, save = save, erase = erase, blank_lock = blank_lock, read_state = read_state,
    write_full = write_full,
  }
end
