-- One step on a cache key.
--
-- KEYS: the turn; but for renew and yield, also the value, the mark that it is absent, and its copy.
-- ARGV: verb, the turn's id, the caller's ticket, the prefix of brokers' channels, a TTL in ms (0 for
--   none), a stale window in ms, the size of the largest copy that the reply may hold (0 for any),
--   and then the verb's own arguments.
-- Reply: the outcome, the notices for the calling broker, and the parts of `reply`, in that order.
--
-- The turn is a hash with a TTL:
--   id, ticket  the loader's
--   number      Redis's clock in µs at the grant, which tells this turn from others
--   window      the loader's stale window
--   takeover    the loader before this one has failed
--   stale       the key has been invalidated, so the loader may store nothing
--   w<ticket>   for each broker that waits
-- The copy is a hash that outlives the value by its stale window: `expiry` (the value's, in ms),
-- and unless the value is absent, `value` and `size`.

--include notices
local turn, value, absent, copy = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local id, ticket, channels = ARGV[2], ARGV[3], ARGV[4]
local ttl, window, largest = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local instance = string.sub(ticket, 1, 8)
local reply = { turn = 0, busy_for = 0, is_void = 0, is_takeover = 0, stale_age = -1, stale_value = false }
local notices = {}
local verbs = {}

local function microseconds()
  local clock = redis.call('TIME')
  return clock[1] * 1000000 + clock[2]
end

local function milliseconds()
  return math.floor(microseconds() / 1000)
end

-- Locks are hashes, so no cache call gets past this to one.
local function wrong_type()
  local kind = redis.call('TYPE', value).ok
  return kind ~= 'string' and kind ~= 'none' and 'type ' .. kind, kind
end

-- Says what is cached, or nothing on a miss.
local function look()
  local refusal, kind = wrong_type()
  if refusal then return refusal end
  if kind == 'string' then return redis.call('STRLEN', value) == 0 and 'empty' or 'present' end
  return redis.call('EXISTS', absent) == 1 and 'absent'
end

-- Puts the copy in the reply, if it is no older than `oldest`. False if it is too large for that.
local function offer_copy(oldest)
  local expiry, size = unpack(redis.call('HMGET', copy, 'expiry', 'size'))
  if not expiry then return true end
  local age = milliseconds() - expiry
  if age < 0 then
    redis.call('DEL', copy) -- the value has gone before its time, so other code may have deleted it
  elseif oldest > 0 and age <= oldest then
    if largest > 0 and tonumber(size or 0) > largest then return false end
    reply.stale_age, reply.stale_value = age, redis.call('HGET', copy, 'value')
  end
  return true
end

local function owns_turn()
  return redis.call('HGET', turn, 'id') == id
end

local function describe_turn()
  local number, stale, takeover = unpack(redis.call('HMGET', turn, 'number', 'stale', 'takeover'))
  reply.turn, reply.is_void, reply.is_takeover = tonumber(number or 0), stale and 1 or 0, takeover and 1 or 0
end

local function wake_waiters()
  for _, field in ipairs(redis.call('HKEYS', turn)) do
    if string.sub(field, 1, 1) == 'w' then notices[string.sub(field, 2)] = 'W' end
  end
end

local function end_turn(letter_for_loader)
  local loader = redis.call('HGET', turn, 'ticket')
  if loader ~= ticket then notices[loader] = letter_for_loader end
  wake_waiters()
  redis.call('DEL', turn)
end

-- Ends the turn, and sends what came of it to the other brokers that wait. See Handout in cache.h.
local function hand_out(kind, text)
  describe_turn()
  end_turn('U')
  local head = struct.pack('>c1I1I7I3', kind, reply.is_takeover, reply.turn, #value) .. value
  local told = { [instance] = true }
  for waiter in pairs(notices) do
    local other = string.sub(waiter, 1, 8)
    if not told[other] then redis.pcall('PUBLISH', channels .. other .. ':handouts', head .. text) end
    told[other] = true
  end
end

local function void_turn()
  if redis.call('EXISTS', turn) == 1 then redis.call('HSET', turn, 'stale', '') end
end

-- Stores `text`, or without it the fact that there is none. Gives Redis's error if that is refused.
-- It must be the script's first write, since only that is refused when Redis is full.
local function store(text)
  local expiry = milliseconds() + ttl
  local key = text and value or absent
  local result = redis.pcall('SET', key, text or '', unpack(ttl > 0 and { 'PX', ttl } or {}))
  if result.err then return result end
  redis.call('DEL', copy)
  if text then redis.call('DEL', absent) end
  if ttl == 0 or window == 0 then return end
  redis.call('HSET', copy, 'expiry', expiry)
  redis.call('PEXPIRE', copy, ttl + window)
  if text then redis.call('HSET', copy, 'value', text, 'size', #text) end
end

local function is_full(refusal)
  return string.find(refusal.err, 'OOM ', 1, true)
end

function verbs.peek()
  return look() or 'gone'
end

-- Own arguments: the narrowest and the widest stale window among the callers, and 1 for a takeover.
function verbs.claim()
  local narrowest, widest, takes_over = tonumber(ARGV[8]), tonumber(ARGV[9]), ARGV[10] == '1'
  local found = look()
  if found then return found end
  if not offer_copy(widest) then return 'large' end
  -- A script that has written may go on writing to a full Redis, and a turn is small and brief.
  redis.call('DEL', absent)
  local loader = redis.call('HGET', turn, 'id')
  if not loader then redis.call('HSET', turn, 'id', id, 'number', microseconds()) end
  if takes_over then redis.call('HSET', turn, 'takeover', '') end
  describe_turn()
  if not loader or loader == id then
    redis.call('HSET', turn, 'ticket', ticket, 'window', window)
    redis.call('PEXPIRE', turn, ttl)
    return 'done'
  end
  local serves_all = narrowest > 0 and reply.stale_age >= 0 and reply.stale_age <= narrowest
  if not serves_all then redis.call('HSET', turn, 'w' .. ticket, '') end
  reply.busy_for = redis.call('PTTL', turn)
  return 'busy'
end

function verbs.renew()
  if not owns_turn() then return 'gone' end
  redis.call('PEXPIRE', turn, ttl)
  return 'done'
end

function verbs.yield()
  if not owns_turn() then return 'gone' end
  end_turn('U')
  return 'done'
end

-- Own argument: the value, unless it is absent.
function verbs.fill()
  if not owns_turn() then return 'gone' end
  local refusal, kind = wrong_type()
  -- There was no value when the turn began, so one that other code has written since may be newer.
  if kind ~= 'none' or redis.call('HEXISTS', turn, 'stale') == 1 then
    end_turn('U')
    return refusal or 'gone'
  end
  window = tonumber(redis.call('HGET', turn, 'window') or 0)
  refusal = store(ARGV[8])
  if not refusal then
    end_turn('S')
    return 'done'
  end
  if not is_full(refusal) then return refusal end
  hand_out(ARGV[8] and 'V' or 'A', ARGV[8] or '')
  return 'full'
end

-- Own argument: why the loader failed.
function verbs.fail()
  if not owns_turn() then return 'gone' end
  if not look() and not offer_copy(tonumber(redis.call('HGET', turn, 'window') or 0)) then return 'large' end
  hand_out('F', ARGV[8])
  return 'done'
end

-- Own argument: the value. If Redis is full, the old one is still dropped.
function verbs.put()
  local refusal = wrong_type()
  if refusal then return refusal end
  refusal = store(ARGV[8])
  if refusal and not is_full(refusal) then return refusal end
  if refusal then redis.call('DEL', value, absent, copy) end
  void_turn()
  wake_waiters()
  return refusal and 'full' or 'done'
end

function verbs.add()
  if redis.call('TYPE', value).ok == 'string' then return 'present' end
  return verbs.put()
end

-- As invalidate, but it passes over a key of another type, and says whether there was a value.
function verbs.drop()
  local _, kind = wrong_type()
  redis.call('DEL', absent, copy)
  void_turn()
  if kind ~= 'string' then return 'gone' end
  redis.call('DEL', value)
  return 'done'
end

function verbs.invalidate()
  local refusal = wrong_type()
  if refusal then return refusal end
  verbs.drop()
  return 'done'
end

local outcome = verbs[ARGV[1]]()
if type(outcome) == 'table' then return outcome end
return {
  outcome, deliver(notices, instance, channels),
  reply.turn, reply.busy_for, reply.is_void, reply.is_takeover, reply.stale_age, reply.stale_value,
}
