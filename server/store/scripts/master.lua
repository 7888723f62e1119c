-- Checks a master's record, and starts a quiet period if the master may have lost data.
--
-- KEYS: the record; outside Cluster, also the fence counter.
-- ARGV: run_id, replid, 1 if the master was never promoted, the ms to close for if there is no
--   record, the same if it names another master, the highest fence that the broker has seen,
--   the Sentinels' epoch or ''.
-- Reply: the layout, and if that is ours: the time, opens_at, and the floor for fences.
local LAYOUT = 1
local run_id, replid, never_promoted, epoch = ARGV[1], ARGV[2], ARGV[3] == '1', ARGV[7]

local stored = redis.call('HMGET', KEYS[1], 'layout', 'run_id', 'replid', 'opens_at', 'fence', 'epoch')
local layout = tonumber(stored[1]) or LAYOUT
if layout ~= LAYOUT then return { layout } end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local opens_at, floor = tonumber(stored[4]) or 0, tonumber(stored[5]) or 0

-- A first replica attaching changes the replid too, but leaves no second one behind.
local same_master = stored[2] == run_id and (stored[3] == replid or never_promoted)
-- Sentinels can go back to a master that never noticed that another was granting in its place.
local new_epoch = epoch ~= '' and stored[6] ~= epoch
if new_epoch and stored[6] then same_master = false end
if not same_master then
  local quiet = tonumber(stored[2] and ARGV[5] or ARGV[4])
  if quiet > 0 then opens_at = math.max(opens_at, now + quiet) end
end

local raises_floor = now < opens_at and tonumber(ARGV[6]) > floor
if raises_floor then floor = tonumber(ARGV[6]) end
local lacks_counter = KEYS[2] and redis.call('EXISTS', KEYS[2]) == 0
if not same_master or stored[3] ~= replid or new_epoch or raises_floor or lacks_counter then
  redis.call('PERSIST', KEYS[1]) -- a write that a full Redis allows, after which it allows the rest
  redis.call('HSET', KEYS[1], 'layout', LAYOUT, 'run_id', run_id, 'replid', replid,
    'opens_at', string.format('%d', opens_at), 'fence', string.format('%d', floor))
  if new_epoch then redis.call('HSET', KEYS[1], 'epoch', epoch) end
  if lacks_counter then redis.call('SET', KEYS[2], '0') end
end
return { LAYOUT, now, opens_at, floor }
