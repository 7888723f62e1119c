-- A binary heap of a lock's holders by expiry, so that the lapsed ones are found in O(log n).
-- `e<position>` is a time and an id, and `i<id>` its position. Renewals leave the heap alone, so
-- the time may be earlier than the holder's expiry, never later.
-- Entries are decoded once into `dues`, `ids` and `positions`. `moved` has the ids to write back.
local function expiries_module(fields)
  local get, set, unpack_struct = fields.get, fields.set, struct.unpack
  local FIELD = '>c1I4'

  local function due_at(lock, position)
    local due = lock.dues[position]
    if not due then
      local id
      due, id = unpack_struct('>I6c12', get(lock, pack(FIELD, 'e', position)))
      lock.dues[position], lock.ids[position], lock.positions[id] = due, id, position
    end
    return due
  end

  local function place(lock, position, due, id)
    lock.dues[position], lock.ids[position] = due, id
    lock.positions[id], lock.moved[id], batch.work = position, true, batch.work + 1
  end

  -- Puts an entry in the vacant `position`, or wherever above or below it the order demands.
  local function sift(lock, position, due, id)
    local start, ids = position, lock.ids
    while position > 1 do
      local parent = (position - position % 2) / 2
      local parent_due = due_at(lock, parent)
      if parent_due <= due then break end
      place(lock, position, parent_due, ids[parent])
      position = parent
    end
    while position >= start and position * 2 <= lock.entries do
      local child = position * 2
      if child < lock.entries and due_at(lock, child + 1) < due_at(lock, child) then child = child + 1 end
      local child_due = due_at(lock, child)
      if due <= child_due then break end
      place(lock, position, child_due, ids[child])
      position = child
    end
    place(lock, position, due, id)
    if start == 1 or position == 1 then lock.next_due = lock.dues[1] end
  end

  local function add(lock, id, due)
    lock.entries = lock.entries + 1
    sift(lock, lock.entries, due, id)
  end

  local function remove(lock, id)
    local position, last = lock.positions[id] or unpack_struct('>I4', get(lock, 'i' .. id)), lock.entries
    lock.entries = last - 1
    if position < last then
      local due = due_at(lock, last)
      sift(lock, position, due, lock.ids[last])
    end
    lock.positions[id], lock.moved[id] = false, true
  end

  local function id_at(lock, position)
    due_at(lock, position)
    return lock.ids[position]
  end

  local function write(lock)
    for id in pairs(lock.moved) do
      local position = lock.positions[id]
      set('i' .. id, position and pack('>I4', position))
      if position then set(pack(FIELD, 'e', position), pack('>I6c12', lock.dues[position], id)) end
    end
    for position = lock.entries + 1, lock.stored_entries do set(pack(FIELD, 'e', position), false) end
  end

  return { add = add, remove = remove, move = sift, id_at = id_at, write = write }
end
