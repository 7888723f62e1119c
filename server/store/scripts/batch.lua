-- Runs the operations, then tells whoever is listening.

local operations = #ARGV - 1
local reply, replied = { '', '' }, 2
local locks, verbs, record
local opened, opened_count = {}, 0

local function answer(index, text)
  reply[replied + 1], reply[replied + 2] = index, text
  replied = replied + 2
end

local function not_ours(lock, verb)
  if lock.newer then return result(NEWER, 0, 0, 0, false, lock.newer) end
  if verb == 'A' then return result(closed == 1 and CLOSED or FOREIGN) end
  if verb ~= 'I' and verb ~= 'E' then return result(GONE) end
  return result(FOREIGN, call('PTTL', lock.key) + 1, 0, 0, false, call('TYPE', lock.key).ok)
end

local function apply(key, text)
  local lock = opened[key]
  if not lock then
    lock = locks.open(key)
    opened_count = opened_count + 1
    opened[key], opened[opened_count] = lock, lock
  end
  local verb, waits, yields, restorable, only_checks, repeatable, lease, ends_at, fence, offset =
    struct.unpack('>c1BBBBBI5I6I7', text)
  if lock.foreign then return not_ours(lock, verb) end
  local party, label_offset = record.read_party(text, offset)
  party.note = broker_name .. sub(text, label_offset)
  local outcome = verbs[verb](lock, {
    waits = waits == 1, yields = yields == 1, restorable = restorable == 1,
    only_checks = only_checks == 1, repeatable = repeatable == 1,
    lease = lease, ends_at = ends_at, fence = fence, party = party,
  })
  locks.advance(lock)
  return outcome
end

local damaged = {} -- key -> the error that it caused

local function run(index, text)
  if not verbs then -- built on first use: a batch of plain operations has no need of them
    local fields = fields_module()
    local expiries = expiries_module(fields)
    record = record_module(fields)
    locks = lock_module(fields, expiries, record)
    verbs = verbs_module(expiries, record, locks)
  end
  local key = KEYS[index]
  local ok, outcome = pcall(apply, key, text)
  if not ok then damaged[key] = type(outcome) == 'table' and outcome.err or tostring(outcome) end
  answer(index, outcome)
end

-- Runs a plain operation the long way.
local function run_plain(index, verb, waits, lease, party, fence)
  run(index, struct.pack('>c1BI4I5I6I7', verb, waits, 0, lease, 0, fence or 0) .. party)
end

local function holds_alone(index)
  local sole = pcall_redis('HGET', KEYS[index], 'sole')
  return type(sole) == 'string' and sub(sole, 1, ID_AND_TICKET) == ARGV[index + 1]
end

local function release_plainly(first, last)
  local freed, count = batch.freed, 0
  for index = first, last do
    if holds_alone(index) then
      count = count + 1
      freed[count] = KEYS[index]
    else
      run_plain(index, 'R', 0, 0, ARGV[index + 1] .. string.rep('\0', PARTY_SIZE - ID_AND_TICKET))
    end
  end
  if count > 0 then call('DEL', unpack(freed)) end
  return count
end

local function renew_plainly(first, last)
  local expires = digits(now + renewal_lease)
  for index = first, last do
    if holds_alone(index) then
      call('PEXPIREAT', KEYS[index], expires)
    else
      run_plain(index, 'N', 0, renewal_lease, ARGV[index + 1] .. string.rep('\0', PARTY_SIZE - ID_AND_TICKET))
    end
  end
end

-- Each is a party, with one more byte if it waits. Their locks differ, so they share one fence.
local function acquire_plainly(first, last, fence)
  local stamp, expires = struct.pack(STAMP, fence, now), digits(now + acquire_lease)
  local allowed = now <= void_after and not batch.out_of_memory
  local all_free = allowed and call('EXISTS', unpack(KEYS, first, last)) == 0
  for index = first, last do
    local key, party, waits = KEYS[index], ARGV[index + 1], 0
    if #party > PARTY_SIZE then party, waits = sub(party, 1, PARTY_SIZE), 1 end
    if all_free or (allowed and first < last and call('EXISTS', key) == 0) then
      write_sole(key, party .. stamp, broker_name, expires)
    else
      run_plain(index, 'A', waits, acquire_lease, party)
    end
  end
end

-- Each is a party and its fence. The counter is above them all already.
local function set_fences_plainly(first, last)
  for index = first, last do
    local party, sole = sub(ARGV[index + 1], 1, PARTY_SIZE), pcall_redis('HGET', KEYS[index], 'sole')
    if type(sole) == 'string' and sub(sole, 1, PARTY_SIZE) == party then
      call('HSET', KEYS[index], 'sole', sub(party, 1, ID_AND_TICKET)
        .. string.char(string.byte(party, ID_AND_TICKET + 1) + AGREED)
        .. sub(ARGV[index + 1], ID_AND_TICKET + 2) .. sub(sole, -6))
    else
      run_plain(index, 'F', 0, 0, party, struct.unpack('>I7', ARGV[index + 1], PARTY_SIZE + 1))
    end
  end
end

-- Sets aside a fence for each operation. As the first write, it also finds out if Redis is full.
local function take_fences(counter, last)
  batch.fence = math.max(last + 1, fence_floor + 1, now_us)
  local highest = batch.fence + operations - plain_releases - plain_renewals
  local written = pcall_redis('SET', counter, digits(highest))
  if written.err then
    batch.out_of_memory = string.find(written.err, 'OOM', 1, true) ~= nil
    call('PERSIST', counter)
    call('SET', counter, digits(highest))
  end
end

-- Publishing never fails a batch: every listener also polls.
local publish = sharded == 1 and 'SPUBLISH' or 'PUBLISH'

local function anyone_listens(pattern)
  if survey == 0 then return true end
  local channels = pcall_redis('PUBSUB', sharded == 1 and 'SHARDCHANNELS' or 'CHANNELS', pattern)
  return channels.err or #channels > 0
end

local function wake_redisson()
  if #batch.freed == 0 or not anyone_listens('redisson_lock__channel:*') then return end
  for _, key in ipairs(batch.freed) do
    local name = string.find(key, '{', 1, true) and key or '{' .. key .. '}'
    pcall_redis(publish, 'redisson_lock__channel:' .. name, '0')
  end
end

local function tell_watchers(plainly_freed, first_acquire, last_acquire)
  if plainly_freed + plain_acquires + #batch.changed == 0 then return end
  if not anyone_listens(channel_prefix .. 'watch:*') then return end
  local prefix = channel_prefix .. 'watch:{' .. slot_tag .. '}'
  for index = 1, plainly_freed do pcall_redis(publish, prefix .. batch.freed[index], '') end
  for index = first_acquire, last_acquire do pcall_redis(publish, prefix .. KEYS[index], '') end
  for _, key in ipairs(batch.changed) do pcall_redis(publish, prefix .. key, '') end
end

local counter = has_counter == 1 and KEYS[#KEYS]
local last_fence = counter and call('GET', counter)
-- Outside Cluster the counter is made with the master's record, so this means a flush.
if needs_counter == 1 and not last_fence then return redis.error_reply('FLUSHED') end
if takes_fences == 1 then take_fences(counter, tonumber(last_fence) or 0) end
reply[1] = struct.pack(STAMP, batch.fence, now)

local last_renewal = plain_releases + plain_renewals
local last_acquire = last_renewal + plain_acquires
local plain_fence = batch.fence
local plainly_freed = release_plainly(1, plain_releases)
if plain_renewals > 0 then renew_plainly(plain_releases + 1, last_renewal) end
if plain_acquires > 0 then acquire_plainly(last_renewal + 1, last_acquire, plain_fence) end
if plain_fences > 0 then set_fences_plainly(last_acquire + 1, last_acquire + plain_fences) end
for index = last_acquire + plain_fences + 1, operations do run(index, ARGV[index + 1]) end
for index = 1, opened_count do
  if not damaged[opened[index].key] then locks.close(opened[index]) end
end
-- Nothing was written to a damaged lock, so every operation on it fails.
for position = 3, replied, 2 do
  local cause = damaged[KEYS[reply[position]]]
  if cause then reply[position + 1] = result(DAMAGED, 0, 0, 0, false, cause) end
end

wake_redisson()
tell_watchers(plainly_freed, last_renewal + 1, last_acquire)
if opened_count > 0 then
  reply[2] = deliver(batch.notices, own_instance, channel_prefix .. 'broker:')
end
return reply
