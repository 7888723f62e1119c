-- Runs one batch of lock operations. store/batch.cc writes its input and reads its reply.
--
-- KEYS: one lock for each operation; then, if the header says so, the register and the prefix of
--   its copies, and the fence counter.
-- ARGV: the header (header.def), then the operations: plain releases, renewals, acquires and fences;
--   then the rest.
-- Reply: the plain acquires' fence, the time, and the index of an operation on each lock that has
--   chores left; the notices for the calling broker; then the index and the result of each operation
--   but the plain ones that succeeded. Or the error LOST and a cause, if the batch has found that
--   Redis has lost data.
--
-- A lock is a hash. With one holder and no waiter it has `mode`, `sole` (the party) and `note` (a
-- stamp, the broker's name and the label), and the holder's lease is the key's TTL. A plain
-- operation is a bare party, and handles that form in two calls. All else goes to general.lua.
-- A party's owner follows the broker's name, after a tab. Plain operations put it in the field
-- `owner` instead, as a field of over 64 bytes would make Redis store the hash in a slower way.
-- Redis builds every function anew on each call, which for a lone operation would cost more than
-- its work; so the plain ones are written out in line.

local LAYOUT = 'lockbroker:1'
-- A party is id(12) ticket(14) mode(1) permits(4) capacity(4) re-entry key(12) generation(2)
-- attempt(2), and a ticket is the broker's instance(8) and its serial for the hold(6).
local ID_AND_TICKET, PARTY_SIZE = 26, 51
-- Added to the mode: the hold lives on a stream; a Redlock vote has fixed its fence.
local WATCHED, AGREED = 4, 8
local STAMP = '>I7I6' -- fence, time of the grant
local OPERATION = '>c1BBBBBBBBBI5I5I6I7' -- before the party and its note; see apply in general.lua
local PLAIN = '>c1BxxxxxxBxI5xxxxxxxxxxxI7' -- the same: only verb, waits, owned, lease and fence
local ENTRY = '>I6c8' -- in the register: expiry, era

local keys, argv, call, try, pack, sub, format =
  KEYS, ARGV, redis.call, redis.pcall, struct.pack, string.sub, string.format
--include header
local operations = #argv - 1
local last_renewal = releases + renewals
local last_acquire = last_renewal + acquires
local last_plain = last_acquire + fences

local clock = call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now = (now_us - now_us % 1000) / 1000

local register, copy_prefix = registers == 1 and keys[operations + 1], keys[operations + 2]
if register then -- luacheck: ignore 542
  --include mark
end

-- Set aside a fence for each operation. As the first write, this also finds out if Redis is full.
local first_fence, out_of_memory = 0, false
if has_counter == 1 then
  local counter = keys[#keys]
  local last_fence = call('GET', counter)
  if (tonumber(last_fence) or 0) < least_counter then return redis.error_reply('LOST went_back') end
  -- A slot's counter shows that its keys have come with it, so none is made while that is in doubt.
  if takes_fences == 1 and (last_fence or closed == 0 or in_cluster == 0) then
    first_fence = math.max((tonumber(last_fence) or 0) + 1, fence_floor + 1, now_us)
    local set_aside = operations - last_renewal + spare_fences
    local highest = format('%d', first_fence + set_aside) -- not with an exponent
    local refusal = try('SET', counter, highest).err
    if refusal then
      out_of_memory = string.find(refusal, 'OOM', 1, true) ~= nil
      call('PERSIST', counter) -- a write that a full Redis allows, after which it allows the rest
      call('SET', counter, highest)
    end
  end
end

local stamp = pack(STAMP, first_fence, now)
local reply = { stamp, '' }
local freed = { unpack(keys, 1, releases) } -- keys that are deleted; made at once, which is faster
local plainly_freed = 0
local changed = {} -- other keys whose holders changed
local rest = {} -- index, operation, index, operation…

-- The start of a party's note, for the broker whose `id` is given, or else for the calling one.
local function with_owner(owner, id)
  id = id or sub(broker_name, 3)
  return pack('>I2', #id + 1 + #owner) .. id .. '\t' .. owner
end

-- A renewal's party may have its owner after it.
local renewed_until = renewals > 0 and format('%d', now + renewal_lease)
for index = 1, last_renewal do
  local key, party = keys[index], argv[index + 1]
  local sole = try('HGET', key, 'sole')
  if sole ~= party
    and (type(sole) ~= 'string' or sub(sole, 1, ID_AND_TICKET) ~= sub(party, 1, ID_AND_TICKET)) then
    local renews = index > releases
    if #party > PARTY_SIZE then
      party = sub(party, 1, PARTY_SIZE) .. with_owner(sub(party, PARTY_SIZE + 1))
    end
    rest[#rest + 1] = index
    rest[#rest + 1] = pack(PLAIN, renews and 'N' or 'R', 0, 1, renewal_lease, 0) .. party
  elseif index > releases then
    call('PEXPIREAT', key, renewed_until)
    if #party > PARTY_SIZE then try('HSET', key, 'owner', sub(party, PARTY_SIZE + 1)) end
  else
    plainly_freed = plainly_freed + 1
    freed[plainly_freed] = key
  end
end
for index = releases, plainly_freed + 1, -1 do freed[index] = nil end
if plainly_freed > 0 then
  call('DEL', unpack(freed))
  if register then call('HDEL', register, unpack(freed)) end
end

-- Their locks differ, so they share one fence.
if acquires > 0 then
  local note, expires = stamp .. broker_name, format('%d', now + acquire_lease)
  local allowed = now <= void_after and not out_of_memory
  local registered = register and call('HMGET', register, unpack(keys, last_renewal + 1, last_acquire))
  local entries, entry_head = register and {}, register and pack(ENTRY, now + acquire_lease, era)
  local model -- COPY tests for the key, and gives it all but its party, in one call
  local owner, model_owner, owner_note, run_end, next_run = '', '', false, 0, 1
  for index = last_renewal + 1, last_acquire do
    local key, party = keys[index], argv[index + 1]
    if index > last_renewal + run_end then
      run_end, owner, next_run = struct.unpack('>I2Bc0', acquire_owners, next_run)
      owner_note = owner == '' and ''
    end
    local free = allowed and not (register and registered[index - last_renewal])
    if free and model and try('COPY', model, key) == 1 then
      if owner == model_owner then
        call('HSET', key, 'sole', party)
      else
        call('HSET', key, 'sole', party, 'owner', owner)
        model, model_owner = key, owner
      end
    elseif free and call('EXISTS', key) == 0 then
      call('HSET', key, 'sole', party, 'mode', LAYOUT, 'note', note, 'owner', owner)
      call('PEXPIREAT', key, expires)
      model, model_owner = key, owner
    else
      free = false
      local waits = string.byte(acquire_waits, index - last_renewal)
      owner_note = owner_note or with_owner(owner)
      rest[#rest + 1] = index
      rest[#rest + 1] = pack(PLAIN, 'A', waits, 1, acquire_lease, 0) .. party .. owner_note
    end
    if free and register then
      entries[#entries + 1], entries[#entries + 2] = key, entry_head .. party .. note
    end
  end
  if register and #entries > 0 then call('HSET', register, unpack(entries)) end
end

-- Each is a party and its fence. The counter is above them all already.
for index = last_acquire + 1, last_plain do
  local party = sub(argv[index + 1], 1, PARTY_SIZE)
  local fence = struct.unpack('>I7', argv[index + 1], PARTY_SIZE + 1)
  if try('HGET', keys[index], 'sole') == party then
    local mode = string.char(string.byte(party, ID_AND_TICKET + 1) + AGREED)
    call('HSET', keys[index], 'note', pack(STAMP, fence, now) .. broker_name,
      'sole', sub(party, 1, ID_AND_TICKET) .. mode .. sub(party, ID_AND_TICKET + 2))
  else
    rest[#rest + 1] = index
    rest[#rest + 1] = pack(PLAIN, 'F', 0, 1, 0, fence) .. party
  end
end

for index = last_plain + 1, operations do
  rest[#rest + 1] = index
  rest[#rest + 1] = argv[index + 1]
end
if #rest > 0 then -- luacheck: ignore 542
  --include general
end

-- Publishing never fails a batch: every listener also polls.
local publish = sharded == 1 and 'SPUBLISH' or 'PUBLISH'
local channels = sharded == 1 and 'SHARDCHANNELS' or 'CHANNELS'
if #freed > 0 and (asks_who_listens == 0 or next(try('PUBSUB', channels, 'redisson_lock__channel:*'))) then
  for _, key in ipairs(freed) do
    local name = string.find(key, '{', 1, true) and key or '{' .. key .. '}'
    try(publish, 'redisson_lock__channel:' .. name, '0')
  end
end
if plainly_freed + acquires + #changed > 0
  and (asks_who_listens == 0 or next(try('PUBSUB', channels, channel_prefix .. 'watch:*'))) then
  local prefix = channel_prefix .. 'watch:{' .. slot_tag .. '}'
  for index = 1, plainly_freed do try(publish, prefix .. freed[index], '') end
  for index = last_renewal + 1, last_acquire do try(publish, prefix .. keys[index], '') end
  for index = 1, #changed do try(publish, prefix .. changed[index], '') end
end
return reply
