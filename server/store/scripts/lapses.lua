-- Drops the holders and reservations that have lapsed. It is part of lock.lua, and is built only
-- when it is needed.
local function drop_lapsed(lock, party)
  remove(lock, party)
  if party.state ~= RESERVED then return end
  wake(party) -- so that it queues again, if it has only missed the first wake-up
  -- A broker with very many queues has a long life, which must not stall this one for each waiter.
  local instance = sub(party.ticket, 1, 8)
  local ends, shown = lives.of(lock, instance)
  if ends > now and shown + WAITER_LIFE <= now then lives.set(lock, instance, now) end
end

-- Of a crowd it tries the heap's last entry first, as removing that moves no other.
local function drop_lapsed_holders(lock)
  local from_end = lock.entries > MOST_SEARCHED
  while lock.entries > 0 and lock.next_due <= now and has_time(lock) do
    local party = find(lock, expiries.id_at(lock, from_end and lock.entries or 1))
    if party.expires <= now then
      drop_lapsed(lock, party)
    elseif from_end then
      from_end = false
    else
      expiries.move(lock, 1, party.expires, party.id)
      lock.touched = true
    end
  end
end

-- One broker at a time does a long job on a crowded lock, so that a fleet does not fill Redis's
-- time with slices of it. The field `turn` says until when, with which verb, and who.
local function take_turn(lock, verb)
  lock.others.turn, lock.touched = verb and pack('>I6', now + TURN) .. verb .. own_instance, true
end

local function is_taken(turn)
  local left = turn and struct.unpack('>I6', turn) - now or 0
  return left > 0 and left <= TURN
end

return {
  drop = drop_lapsed, drop_all = drop_lapsed_holders, take_turn = take_turn, is_taken = is_taken,
}
