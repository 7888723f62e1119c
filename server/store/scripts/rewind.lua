-- After a step back of Redis's clock, a lock's times would all come late by that much. A party that
-- began in the future shows the least that the step can have been, and is brought forward by that.
-- Of a crowd only the first are, and the rest lapse late. It is part of `open` in lock.lua.
local MOST_REWOUND = 128
local parties, id = {}, lock.head
for position = 1, math.min(lock.entries, MOST_REWOUND) do
  parties[position] = find(lock, expiries.id_at(lock, position))
end
for _ = 1, math.min(lock.waiters, MOST_REWOUND) do
  parties[#parties + 1] = find(lock, id)
  id = parties[#parties].behind
end
if #parties == lock.entries + lock.waiters then lock.expires = 0 end
lock.heard, lock.spared_until = math.min(lock.heard, now), 0
local entries = lock.lives
for at = 1, #entries, lives.SIZE do
  local instance, _, shown, ends = struct.unpack(lives.LIFE, entries, at)
  lives.set(lock, instance, ends - math.max(shown - now, 0))
end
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
