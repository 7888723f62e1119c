-- The verbs that go through all of a lock's parties, a page at a time. It is part of general.lua.
--
-- A page has the lock's capacity and its counts of holders and waiters; a cursor after its length
-- (1 byte), which is empty on the last page; and the parties. The argument of each verb is the most
-- waiters to list (2 bytes), and the cursor of the page before.
local function listing_module(verbs, expiries, record, locks)
  local find, NONE = record.find, record.NONE
  local RESERVED, HELD, KEPT = locks.RESERVED, locks.HELD, locks.KEPT
  local PAGE, PAGE_BYTES = 400, 131072
  local MOST_LISTED, MOST_BYTES = 10000, 1572864 -- of the holders, and of the waiters
  local FEW = 4 -- so many parties are listed even by a batch that has done its work
  -- A page of a lock with more parties than CROWD is kept for all brokers to read, and not made
  -- again meanwhile. That is for about ten times as long as it takes to list the lock.
  local CROWD, PARTIES_PER_MS = 32, 20
  -- Where a listing is: the next position in the heap, or 0 once past it; the next waiter; how many
  -- more waiters are wanted; the bytes in the present list.
  local PLACE = '>I4c12I2I4'

  local function listed(party, expires)
    return pack('>c12BBI4I7I6I6I4c0', party.id, party.state, party.mode, party.permits, party.fence,
      math.max(now - party.since, 0), math.max(expires - now, 0), #party.note, party.note)
  end

  local function counts(lock)
    local inside = lock.exclusive + lock.shared
    for _, count in pairs(lock.capacities) do inside = inside + count end
    return pack('>I4I4I4', lock.permits > 0 and locks.capacity(lock, math.huge) or 0, lock.holders,
      lock.waiters + inside - lock.holders)
  end

  -- `age` is that of the rows. `wait` is how long to leave before the next page.
  local function page(head, cursor, rows, age, wait)
    return result(DONE, wait, 0, now - (age or 0), false, head .. pack('Bc0', #cursor, cursor) .. rows)
  end

  -- A page of rows from `place` on, and the place after them; '' if that is the end.
  local function list_from(lock, place)
    local position, id, wanted, bytes = struct.unpack(PLACE, place)
    local rows, steps, size = {}, 0, 0
    local function add(party, expires)
      local row = expires > now and listed(party, expires) or ''
      rows[#rows + 1], size, bytes = row, size + #row, bytes + #row
    end
    while steps < PAGE and size < PAGE_BYTES do
      steps = steps + 1
      if position > math.min(lock.entries, MOST_LISTED) or position > 0 and bytes > MOST_BYTES then
        position, id, bytes = 0, lock.head, 0
      end
      if position > 0 then
        local party = find(lock, expiries.id_at(lock, position))
        if party.state ~= locks.ENDED and (party.state ~= RESERVED or wanted > 0) then
          add(party, party.expires)
        end
        position = position + 1
      elseif id == NONE or wanted == 0 or bytes > MOST_BYTES then
        return table.concat(rows), ''
      else
        local party = find(lock, id)
        if party and party.state == locks.WAITING then
          add(party, locks.waiter_expiry(lock, party))
          id = party.behind
        else -- it has left since the page before; the broker drops the repeats
          id = lock.head
        end
        wanted = wanted - 1
      end
    end
    return table.concat(rows), pack(PLACE, position, id, wanted, bytes)
  end

  -- Inspect. The cursor is the time in µs at which the listing began, and a PLACE. A shared page
  -- serves only if it was made since, so a listing never shows what was over before it was asked for.
  function verbs.I(lock, op)
    local argument = op.party.note
    local wanted = struct.unpack('>I2', argument)
    local began, place = now_us, pack(PLACE, 1, NONE, wanted, 0)
    if #argument > 2 then
      began, place = math.min(struct.unpack('>I7', argument, 3), now_us), sub(argument, 10)
    end
    local function cursor(at) return at ~= '' and pack('>I7', began) .. at or '' end

    local parties = math.min(lock.entries, MOST_LISTED) + math.min(lock.waiters, wanted)
    if parties > FEW and batch.work > MOST_WORK / 2 then return page(counts(lock), cursor(place), '') end
    local key = parties > CROWD
      and 'lockbroker:1:page:{' .. slot_tag .. '}' .. redis.sha1hex(place .. lock.key)
    local shared = key and try('GET', key)
    if type(shared) == 'string' then
      local made, after, offset = struct.unpack('>I7Bc0', shared)
      if made >= began and made <= now_us then
        batch.work = batch.work + #shared / BYTES_PER_STEP
        return page(counts(lock), cursor(after), sub(shared, offset), math.floor((now_us - made) / 1000))
      elseif made < began then
        return page(counts(lock), cursor(place), '', 0, math.max(call('PTTL', key), 0) + 1)
      end
    end
    local rows, after = list_from(lock, place)
    batch.work = batch.work + #rows / BYTES_PER_STEP
    if key then
      local kept_for = math.ceil(parties / PARTIES_PER_MS)
      try('SET', key, pack('>I7Bc0', now_us, #after, after) .. rows, 'PX', kept_for)
    end
    return page(counts(lock), cursor(after), rows)
  end

  -- For an eviction that is repeated before a broker that missed it has restored the keep.
  local function bar_keep(lock, op)
    local party = find(lock, op.party.id)
    if party and (party.state ~= locks.ENDED or party.fence > op.fence) then return end
    if party then locks.remove(lock, party) end
    party = op.party
    party.fence, party.since, party.repeated, party.note = op.fence, now, 0, broker_name
    locks.enter(lock, party, locks.ENDED, tombstone_end({ expires = now + op.lease }))
  end

  -- Evict. It goes up the heap from its end, where a removal costs least. The cursor is the time at
  -- which it began, so that successors are spared; the position; and whether to go round again,
  -- which it does since others can move a holder past it between two pages.
  function verbs.E(lock, op)
    local head, argument = counts(lock), op.party.note
    local began, position, again = math.huge, lock.entries, 0
    if #argument > 2 then began, position, again = struct.unpack('>I6I4B', argument, 3) end
    local rows, resumed = {}, #argument > 2
    position = math.min(position, lock.entries)
    while position > 0 and locks.has_time(lock) do
      local party = find(lock, expiries.id_at(lock, position))
      if (party.state == HELD or party.state == KEPT) and party.since <= began
        and (op.fence == 0 or op.fence == party.fence) then
        rows[#rows + 1] = listed(party, party.expires)
        locks.remove(lock, party)
        batch.notices[party.ticket] = 'E'
        party.repeated = 0 -- so that the tombstone bars re-entries too
        if restoring then locks.enter(lock, party, locks.ENDED, tombstone_end(party)) end
        position, again = math.min(position, lock.entries), 1
      else
        position = position - 1
      end
    end
    if op.repeats and restoring then bar_keep(lock, op) end
    if position == 0 and resumed and again == 1 then position, again = lock.entries, 0 end
    if resumed or position > 0 then locks.lapses().take_turn(lock, position > 0 and 'E') end
    local cursor = position > 0 and pack('>I6I4B', math.min(began, now), position, again) or ''
    return page(head, cursor, table.concat(rows))
  end
end
