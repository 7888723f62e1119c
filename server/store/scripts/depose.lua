-- Closes a master that its address no longer leads to, for the brokers that are still connected.
--
-- KEYS: the record.
-- ARGV: the era in which the broker used it, and the length of a quiet period in ms.
-- Reply: nothing.
if redis.call('HGET', KEYS[1], 'era') ~= ARGV[1] then return end
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
redis.call('HDEL', KEYS[1], 'era') -- a write that a full Redis allows, after which it allows the rest
redis.call('HSET', KEYS[1], 'deposed_at', string.format('%d', now),
  'opens_at', string.format('%d', now + ARGV[2]))
