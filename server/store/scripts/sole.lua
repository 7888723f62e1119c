-- Reads a lock that is stored in the sole form. It is part of `open` in lock.lua.
local sole, note, owner, restored = found[3], found[4], found[5], found[7]
local party, offset = record.read_party(sole, 1), 1
party.fence, party.since, offset = struct.unpack(STAMP, note, offset)
party.note = sub(note, offset)
if owner and owner ~= '' then
  local name, label_offset = struct.unpack('>I2c0', party.note)
  party.note = with_owner(owner, string.match(name, '^[^\t]*')) .. sub(party.note, label_offset)
end
-- PTTL counts from this moment, which may be well after `now`. A live key can show 0.
local left, time = math.max(call('PTTL', lock.key), 1), call('TIME')
enter(lock, party, HELD, time[1] * 1000 + math.floor(time[2] / 1000) + left)
if record.lends(party) then lock.lenders, lock.others.lenders = party.id, party.id end
lock.stored, lock.stored_expires = 'sole', lock.expires
lock.touched, lock.holders_changed = false, false
if restored and closed == 1 then -- see alone.lua
  lock.restored[party.mode + 1], lock.has_restored, lock.compact = party.fence, 1, false
end
