-- One step of loading a cache key.
--
-- KEYS: the turn; for claim, fill and invalidate also the value and the mark that it is absent.
-- ARGV: verb, the turn's id, the caller's ticket, the prefix of brokers' channels, a time in ms,
--   and for fill the value, unless that is absent.
-- Reply: the outcome, a time in ms, and the notices for the calling broker.
--
-- The turn is a hash with a TTL: `id`, `ticket`, `stale` once invalidated, and `w<ticket>` for
-- each broker that waits.

--include notices
local turn, value, absent = KEYS[1], KEYS[2], KEYS[3]
local id, ticket, ms = ARGV[2], ARGV[3], ARGV[5]
local notices = {}
local verbs = {}

-- Locks are hashes, so no cache call gets past this to one.
local function wrong_type()
  local kind = redis.call('TYPE', value).ok
  return kind ~= 'string' and kind ~= 'none' and 'type ' .. kind, kind
end

local function owns_turn()
  return redis.call('HGET', turn, 'id') == id
end

local function end_turn(letter_for_loader)
  local loader = redis.call('HGET', turn, 'ticket')
  if loader ~= ticket then notices[loader] = letter_for_loader end
  for _, field in ipairs(redis.call('HKEYS', turn)) do
    if string.sub(field, 1, 1) == 'w' then notices[string.sub(field, 2)] = 'W' end
  end
  redis.call('DEL', turn)
end

function verbs.claim()
  local refusal, kind = wrong_type()
  if refusal then return refusal end
  if kind == 'string' then return redis.call('STRLEN', value) == 0 and 'empty' or 'present' end
  if redis.call('EXISTS', absent) == 1 then return 'absent' end
  local loader = redis.call('HGET', turn, 'id')
  if loader and loader ~= id then
    redis.call('HSET', turn, 'w' .. ticket, '')
    return 'busy', redis.call('PTTL', turn)
  end
  redis.call('HSET', turn, 'id', id, 'ticket', ticket)
  redis.call('PEXPIRE', turn, ms)
  local clock = redis.call('TIME')
  return 'done', clock[1] * 1000000 + clock[2]
end

function verbs.renew()
  if not owns_turn() then return 'gone' end
  redis.call('PEXPIRE', turn, ms)
  return 'done'
end

function verbs.yield()
  if not owns_turn() then return 'gone' end
  end_turn('U')
  return 'done'
end

function verbs.fill()
  if not owns_turn() then return 'gone' end
  local refusal = wrong_type()
  if refusal or redis.call('HEXISTS', turn, 'stale') == 1 then
    end_turn('U')
    return refusal or 'gone'
  end
  if ARGV[6] then
    redis.call('SET', value, ARGV[6], 'PX', ms)
  else
    redis.call('SET', absent, '', 'PX', ms)
  end
  end_turn('S')
  return 'done'
end

function verbs.invalidate()
  local refusal = wrong_type()
  if refusal then return refusal end
  redis.call('DEL', value, absent)
  if redis.call('EXISTS', turn) == 1 then redis.call('HSET', turn, 'stale', '') end
  return 'done'
end

local outcome, number = verbs[ARGV[1]]()
return { outcome, number or 0, deliver(notices, string.sub(ticket, 1, 8), ARGV[4]) }
