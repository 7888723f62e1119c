-- Restores a stream's hold in the sole form, if it has its lock to itself. That is several times
-- faster than the full form, and so are its later renewals. The field `restored` says what the full
-- form would. It is part of general.lua, and returns nothing if the operation needs more.
function restore_alone(key, text)
  local verb, _, _, _, restorable, only_checks, repeatable, _, owned, _, lease, _, ends_at, fence, offset =
    struct.unpack(OPERATION, text)
  if verb ~= 'N' or restorable + owned < 2 or only_checks + repeatable + ends_at > 0 then return end
  local party, note = sub(text, offset, offset + PARTY_SIZE - 1), sub(text, offset + PARTY_SIZE)
  local since = math.min(math.floor(fence / 1000), now)
  if call('EXISTS', key) == 0 then
    call('DEL', key) -- a write that a full Redis allows, after which it allows the rest
    call('HSET', key, 'mode', LAYOUT, 'sole', party, 'restored', 1,
      'note', pack(STAMP, fence, since) .. (note == '' and broker_name or note))
    changed[#changed + 1] = key
  else
    local found = try('HMGET', key, 'mode', 'sole', 'note')
    local BEFORE_ATTEMPT = PARTY_SIZE - 2
    if found[1] ~= LAYOUT or sub(found[2] or '', 1, BEFORE_ATTEMPT) ~= sub(party, 1, BEFORE_ATTEMPT)
      or struct.unpack(STAMP, found[3]) ~= fence then
      return
    end
    call('HDEL', key, 'restored') -- the same
    call('HSET', key, 'restored', 1)
  end
  call('PEXPIREAT', key, format('%d', now + lease))
  return result(DONE, lease, fence, since, true)
end
