-- Checks a master's record against what one broker sees and remembers. If data may have been lost
-- it begins a new era, which starts with a quiet period. store/gate.cc writes its input.
--
-- KEYS: the record; then the fence counter, or in Cluster the record of the master that this one
--   replaced, if there is one.
-- ARGV: names and values. `was.FIELD` is the record as the broker last saw it; the rest are:
--   run_id, replid, never_promoted, evicts, evicted   from the master's INFO
--   epoch            the Sentinels'
--   slots            in Cluster, a digest of the master's slots
--   key_moved        resharding has given the record another key
--   lease            the broker's own
--   quiet            the longest lease that it knows of; 0 if nothing can have been held
--   has_long_holds   it mirrors some
--   restoring        it has some still to put back here
--   era              for a new one
--   suspicion        a loss that it has seen
--   least_counter    what it has seen the fence counter reach
--   fence            the highest that it has seen anywhere
--   sighting_age     how long ago it last had reason to trust the era that it remembers
--   named_age        how long ago a majority, or a new connection, led it to this master
--   address, dialled_at, wanted_age   see note_dial
--   proof            a `handover` that it has found to have lost nothing
-- Reply: names and values: the record's fields, `now`, the `longest` lease, and perhaps `deposed`,
--   `full`, `reached_at` and `redial`.
-- Times are Redis's, in ms.
local LAYOUT = 1
local FIELDS = {
  'layout', 'run_id', 'replid', 'epoch', -- whose record it is
  'era', 'lost_at', 'cause', 'opens_at', -- the last loss, and the end of its quiet period
  'witnessed', -- a broker that remembers the time before has come within the quiet period
  'fence', -- grants are above this
  'beat', -- when a broker last came by; it never goes back
  'leases', -- those of the fleet, each with the time until which it counts
  'wary_until', 'known_lease', -- until then the running brokers may not know of a longer lease than this
  'registers', 'evicted', -- set once locks are registered; until then, INFO's evicted_keys
  'handover', 'proven', -- the master before this one, and whether it has shown that nothing was lost
  'era_before', 'lost_before', 'opened_before', -- that master's era, lost_at and opens_at
  'deposed_at', -- see depose.lua
  'slots', 'resharded_at',
}
local BEAT = 500
local CLOCK_JITTER = 20
local MOST_QUIET_PERIODS = 6 -- so that a hold that cannot be restored does not close Redis for good

local ask, was = {}, {}
for i = 1, #ARGV, 2 do
  local remembered = string.match(ARGV[i], '^was%.(.*)')
  if remembered then was[remembered] = ARGV[i + 1] else ask[ARGV[i]] = ARGV[i + 1] end
end

local function number(text) return tonumber(text) or 0 end

local function read(key)
  local values, fields = redis.call('HMGET', key, unpack(FIELDS)), {}
  for i, field in ipairs(FIELDS) do fields[field] = values[i] or nil end
  return fields
end

local function write(command, ...)
  redis.call('PERSIST', KEYS[1]) -- a write that a full Redis allows, after which it allows the rest
  redis.call(command, KEYS[1], ...)
end

local stored = read(KEYS[1])
if (tonumber(stored.layout) or LAYOUT) ~= LAYOUT then return { 'layout', stored.layout } end

-- This changes nothing, but a full Redis refuses it, as it does any first write that might grow.
local probe = stored.layout and redis.pcall('SET', KEYS[1], '', 'NX')
local is_full = type(probe) == 'table' and string.find(probe.err or '', 'OOM ', 1, true)

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local lease = number(ask.lease)

local record = {}
local outdated = ask.key_moved and number(stored.beat) < number(was.beat)
for field, value in pairs(outdated and was or stored) do record[field] = value end

-- A first replica attaching changes the replid too, but leaves no second one behind.
local function is_this_master(fields)
  return fields.run_id == ask.run_id and (fields.replid == ask.replid or ask.never_promoted ~= nil)
end

-- Only a connection that was made since can show that a deposed master is the master again.
if record.deposed_at and is_this_master(record) and number(record.deposed_at) <= now
  and now - number(ask.named_age) <= number(record.deposed_at) then
  return { 'layout', LAYOUT, 'deposed', 1 }
end

local leases, quiet, known_lease = {}, number(ask.quiet), 0
for length, counts_until in string.gmatch(record.leases or '', '(%d+):(%d+)') do
  leases[number(length)] = number(counts_until)
  if quiet > 0 then quiet = math.max(quiet, number(length)) end
  if number(counts_until) >= now then known_lease = math.max(known_lease, number(length)) end
end

local function find_loss()
  if not record.run_id then
    return not was.run_id and 'new' or is_this_master(was) and 'flushed' or 'replaced'
  end
  if record.deposed_at then return 'returned' end
  if not is_this_master(record) then return 'replaced' end
  -- Sentinels can go back to a master that never noticed that another was granting in its place.
  if ask.epoch and record.epoch and record.epoch ~= ask.epoch then return 'returned' end
  if now + CLOCK_JITTER < number(record.beat) then return 'clock' end
  if not record.registers and ask.evicts then return 'evicts' end
  -- It has evicted and been set back between two checks. A count of 0 has merely been reset.
  if record.evicted and record.evicted ~= ask.evicted and number(ask.evicted) > 0 then
    return 'evicted'
  end
  if not was.era or was.era ~= record.era then return nil end
  local counter = ask.least_counter and number(redis.call('GET', KEYS[2]))
  local went_back = number(record.beat) < number(was.beat) or counter and counter < number(ask.least_counter)
  return ask.suspicion or went_back and 'went_back' or nil
end

-- Notes which master came before, if a failover is all that may have lost data.
local function note_handover(cause)
  local before = record
  if ask.slots and KEYS[2] then
    before = read(KEYS[2])
    redis.call('DEL', KEYS[2])
  end
  local only_failover = cause == 'replaced' and before.run_id and not before.deposed_at
    and not ask.suspicion and (before.registers or not ask.evicts)
    and (not was.era or before.era == was.era and number(before.beat) >= number(was.beat))
  record.handover = only_failover
    and table.concat({ before.run_id, before.replid, before.evicted or '' }, ' ') or nil
  record.era_before, record.lost_before, record.opened_before = before.era, before.lost_at, before.opens_at
  record.registers = record.registers or before.registers
end

-- What this broker remembers of the fleet must reach the others, and outlast a second loss.
local function close_until(time)
  record.opens_at = math.max(number(record.opens_at), time)
  if quiet > 0 then leases[quiet] = now + 2 * quiet end
end

-- A long hold can be restored only in the quiet period, and its holder never hears that it was not.
local function leave_time_to_restore()
  local left = number(record.opens_at) - now
  local latest = number(record.lost_at) + MOST_QUIET_PERIODS * quiet
  if left > 0 and left < quiet / 2 and now + quiet <= latest then close_until(now + quiet) end
end

local function begin_era(cause)
  note_handover(cause)
  record.era, record.lost_at, record.cause, record.opens_at = ask.era, now, cause, now
  record.beat, record.proven, record.deposed_at, record.wary_until = now, nil, nil, nil
  record.witnessed = was.era and 1
  close_until(now + quiet)
  for length in pairs(leases) do leases[length] = math.min(leases[length], now + 3 * length) end
end

-- The broker finds another era than it remembers. Its holds are safe only if that one began after
-- it last trusted its own, with a quiet period as long as it would have made it.
local function join_era()
  local continues = was.era == record.era_before and not ask.suspicion
  if continues and record.proven then return end
  if not continues then record.handover = nil end -- it vouches only for the era that it continues
  local began_before = number(record.lost_at) + lease / 20 < now - number(ask.sighting_age)
  -- Nor are long ones, if it has come too late to restore them and nobody else can have.
  local unrestored = ask.has_long_holds and not record.witnessed and now >= number(record.opens_at)
  if now < number(record.opens_at) then record.witnessed = 1 end
  if not began_before and not unrestored and ask.suspicion ~= 'clock' then
    close_until(number(record.lost_at) + quiet)
    if ask.has_long_holds then leave_time_to_restore() end
  elseif record.era and now < number(record.opens_at) then
    record.handover = nil
    close_until(now + quiet)
  else
    begin_era(ask.suspicion or 'returned')
  end
end

-- Gives the running brokers time for one more check before a newcomer grants.
local function be_wary(their_lease)
  record.wary_until = math.max(number(record.wary_until), now + math.min(their_lease / 4, 1000) * 1.25)
end

local function note_lease()
  local shortest, longest, listed = math.huge, 0, {}
  for length, counts_until in pairs(leases) do
    if counts_until < now then leases[length] = nil end
    if leases[length] then shortest, longest = math.min(shortest, length), math.max(longest, length) end
  end
  if math.max(longest, lease) > known_lease and known_lease > 0 then
    be_wary(shortest)
    record.known_lease = known_lease
  end
  if number(leases[lease]) < now + 2 * lease then leases[lease] = now + 3 * lease end
  for length, counts_until in pairs(leases) do
    listed[#listed + 1] = string.format('%d:%d', length, counts_until)
  end
  table.sort(listed)
  record.leases = table.concat(listed, ' ')
  return math.max(longest, lease)
end

-- Brokers share their evidence that an address still leads here: when one of them last dialled it.
-- Returns that time, and whether this broker should dial now, as it is older than it wants.
local function note_dial(field)
  local text = redis.call('HGET', KEYS[1], field)
  local reached_at, asked_at = string.match(text or '', '(%d+) (%d+)')
  reached_at, asked_at = number(reached_at), number(asked_at)
  if reached_at > now or asked_at > now then reached_at, asked_at = 0, 0 end
  local by_others = reached_at
  local dialled_at = number(ask.dialled_at)
  if dialled_at > reached_at + CLOCK_JITTER and dialled_at <= now then reached_at = dialled_at end
  local redial = now - math.max(reached_at, asked_at) > number(ask.wanted_age)
  if not text then -- the moment to drop the addresses that nobody uses any more
    for _, other in ipairs(redis.call('HKEYS', KEYS[1])) do
      local at = string.find(other, '^via:') and string.match(redis.call('HGET', KEYS[1], other), '%d+')
      if at and number(at) < now - 3600000 then redis.call('HDEL', KEYS[1], other) end
    end
  end
  local updated = string.format('%d %d', reached_at, redial and now or asked_at)
  if updated ~= text then write('HSET', field, updated) end
  return by_others, redial
end

local cause = find_loss()
if cause then
  begin_era(cause)
elseif was.era and was.era ~= record.era then
  join_era()
elseif ask.proof and ask.proof == record.handover then
  record.lost_at, record.opens_at = record.lost_before, record.opened_before
  record.handover, record.proven = nil, 1
elseif ask.restoring then
  leave_time_to_restore()
elseif not was.era and now < number(record.opens_at) and not record.proven then
  close_until(number(record.lost_at) + quiet) -- it may be a broker with a longer lease that has restarted
elseif not was.era and record.beat and now - number(record.beat) > BEAT + math.min(lease / 2, 2000) then
  be_wary(quiet) -- either no broker has been running, or the clock has just stepped forward
end
local longest = note_lease()

record.layout, record.run_id, record.replid = LAYOUT, ask.run_id, ask.replid
record.epoch, record.era = ask.epoch or record.epoch, record.era or ask.era
record.opens_at = math.min(number(record.opens_at), now + math.max(longest, quiet))
if number(record.wary_until) < now then record.wary_until, record.known_lease = nil, nil end
record.registers = record.registers or ask.evicts
record.evicted = not record.registers and ask.evicted or nil
if now < record.opens_at then record.fence = math.max(number(record.fence), number(ask.fence)) end
if now >= number(record.beat) + BEAT then record.beat = now end
if record.slots and record.slots ~= ask.slots then record.resharded_at = now end
record.slots = ask.slots

local reply = { 'now', now, 'longest', longest }
if is_full then reply[#reply + 1], reply[#reply + 2] = 'full', 1 end
for _, field in ipairs(FIELDS) do
  local value = record[field]
  if type(value) == 'number' then value = string.format('%d', value) end -- not with an exponent
  if value and value ~= stored[field] then write('HSET', field, value) end
  if stored[field] and not value then write('HDEL', field) end
  if value then reply[#reply + 1], reply[#reply + 2] = field, value end
end
if ask.address then
  local reached_at, redial = note_dial('via:' .. ask.address)
  for _, word in ipairs({ 'reached_at', reached_at, 'redial', redial and 1 or '' }) do
    reply[#reply + 1] = word
  end
end
return reply
