-- After a step back of Redis's clock, a lock's times would all come late by that much. A party that
-- began in the future shows the least that the step can have been, and is brought forward by that.
-- It is part of locks.open in lock.lua.
local parties, id = {}, lock.head
for position = 1, lock.entries do parties[position] = find(lock, expiries.id_at(lock, position)) end
while id ~= NONE do
  parties[#parties + 1] = find(lock, id)
  id = parties[#parties].behind
end
lock.expires, lock.heard, lock.spared_until = 0, math.min(lock.heard, now), 0
for _, party in ipairs(parties) do
  -- One that expires before it began has been renewed since the step.
  if party.since > now and party.expires >= party.since then
    party.expires = party.expires - (party.since - now)
    if party.state ~= WAITING then
      expiries.remove(lock, party.id)
      expiries.add(lock, party.id, party.expires)
    end
  end
  party.since = math.min(party.since, now)
  save(lock, party)
end
