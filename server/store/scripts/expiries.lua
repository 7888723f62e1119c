-- A binary heap of a lock's holders by expiry, so that the lapsed ones are found in O(log n).
-- `e<position>` is a time and an id, and `i<id>` its position. Renewals leave the heap alone, so
-- the time may be earlier than the holder's expiry, never later.
local function expiries_module(fields)
  local get, set, unpack_struct = fields.get, fields.set, struct.unpack
  local expiries = {}

  local function entry_field(position)
    return pack('>c1I4', 'e', position)
  end

  local function read(lock, position)
    local due, id = unpack_struct('>I6c12', get(lock, entry_field(position)))
    return due, id
  end

  local function place(lock, position, due, id)
    set(lock, entry_field(position), pack('>I6c12', due, id))
    set(lock, 'i' .. id, pack('>I4', position))
  end

  -- Puts an entry in the vacant `position`, or wherever above or below it the order demands.
  local function sift(lock, position, due, id)
    local start = position
    while position > 1 do
      local parent = math.floor(position / 2)
      local parent_due, parent_id = read(lock, parent)
      if parent_due <= due then break end
      place(lock, position, parent_due, parent_id)
      position = parent
    end
    while position >= start and position * 2 <= lock.entries do
      local child = position * 2
      local child_due, child_id = read(lock, child)
      if child < lock.entries then
        local right_due, right_id = read(lock, child + 1)
        if right_due < child_due then child, child_due, child_id = child + 1, right_due, right_id end
      end
      if due <= child_due then break end
      place(lock, position, child_due, child_id)
      position = child
    end
    place(lock, position, due, id)
    if start == 1 or position == 1 then lock.next_due = read(lock, 1) end
  end

  function expiries.add(lock, id, due)
    lock.entries = lock.entries + 1
    sift(lock, lock.entries, due, id)
  end

  function expiries.remove(lock, id)
    local position, last = unpack_struct('>I4', get(lock, 'i' .. id)), lock.entries
    lock.entries = last - 1
    if position < last then sift(lock, position, read(lock, last)) end
    set(lock, entry_field(last), false)
    set(lock, 'i' .. id, false)
  end

  function expiries.postpone_first(lock, id, due)
    sift(lock, 1, due, id)
  end

  function expiries.id_at(lock, position)
    local _, id = read(lock, position)
    return id
  end

  return expiries
end
