-- Drops some of the expired locks from a register, and the register itself once it is empty.
--
-- KEYS: the register, and the prefix of its copies, which also keeps this off a moving slot.
-- ARGV: the master's record, and the field of the register's mark in that.
-- Reply: 0 if the register is gone, 1 if it is worth a later sweep, 2 if it is worth one now.
local register, copy_prefix = KEYS[1], KEYS[2]
local MARK, PROGRESS = 'lockbroker:mark', 'lockbroker:sweep' -- no lock has such a name
local PAUSE, SLICE = 200, 500

if redis.call('EXISTS', register) == 0 then return 0 end
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local cursor, paused_at = string.match(redis.call('HGET', register, PROGRESS) or '0 0', '(%d+) (%d+)')
if math.abs(now - paused_at) < PAUSE then return 1 end -- another broker has just been here

redis.call('HDEL', register, PROGRESS) -- a write that a full Redis allows, after which it allows the rest
local page, dropped = redis.call('HSCAN', register, cursor, 'COUNT', SLICE), 0
for i = 1, #page[2], 2 do
  local key = page[2][i]
  if key ~= MARK and struct.unpack('>I6', page[2][i + 1]) < now then
    -- UNLINK frees a large key on another thread, but the ACL may lack it.
    local copy = copy_prefix .. key
    if type(redis.pcall('UNLINK', copy)) ~= 'number' then redis.call('DEL', copy) end
    dropped = dropped + redis.call('HDEL', register, key)
  end
end

if redis.call('HLEN', register) == redis.call('HEXISTS', register, MARK)
  and type(redis.pcall('HDEL', ARGV[1], ARGV[2])) == 'number' then
  redis.call('DEL', register)
  return 0
end
local hurry = dropped > SLICE / 10
redis.call('HSET', register, PROGRESS, string.format('%s %d', page[1], hurry and 0 or now))
return hurry and 2 or 1
