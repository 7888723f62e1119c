-- Writes to the index of long holds, and reads what has changed in it. See store/hold_index.h.
--
-- KEYS: the index, and the changes that are yet to be published.
-- ARGV: the broker's instance; the edition and the page that it has read up to; an edition, should
--   a new one be needed; the limit; the command and the channel to publish with; the ms for which
--   it wants the turn to restore, or 0; the ids of the entries that it wants; then its changes.
-- Reply: the edition and its last page; the changes since the broker's page, or false and all the
--   ids; the wanted entries, each after its id and the ms that it has left; how many entries were
--   refused; the ms until the turn to restore is free, or 0 if the broker has it; the ms to leave
--   between reads; and 1 if there are changes still to publish.
--
-- A change is id(12) fence(7), and then either is_final(1) for an end, or ms(6) and the hold's entry.
-- The index has `h<id>`: the expiry(6), the fence(7), the ms(6) and the entry; and its last pages,
-- `p<number>`: for each hold that changed, its id and its end, or zeros. A hold that one broker
-- begins and ends between two pages is on neither, so short holds cost the other brokers nothing.
local index, unpublished = KEYS[1], KEYS[2]
local instance, read_edition, read_page, limit = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[5])
local turn_wanted, wanted = tonumber(ARGV[8]), ARGV[9]
local PAGES, SWEEP_PERIOD, LINGER, NOT_ENDED = 128, 10000, 10000, struct.pack('>I7B', 0, 0)
local SLICE = 2000 -- of entries swept, and of changes published, by one call
local call, sub = redis.call, string.sub

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local state, stored = {}, call('HGET', index, 'state')
local STATE = '>c8I6I4I6I6I6I4'
state.edition, state.page, state.count, state.published_at, state.swept_at, state.turn_at,
  state.listeners = struct.unpack(STATE, stored or struct.pack(STATE, ARGV[4], 0, 0, 0, now, 0, 0))
-- A broker that has read further than there are pages shows that the index has lost some.
if read_edition == state.edition and read_page > state.page then state.edition = ARGV[4] end
-- The more brokers there are, the less often each reads.
local gap = math.min(math.max(math.floor(state.listeners / 2), 20), 1000)

local function since(time) return time > now and math.huge or now - time end

local function write(...)
  call('PERSIST', index) -- a write that a full Redis allows, after which it allows the rest
  return call(...)
end

local function all_ids()
  local ids = {}
  for _, field in ipairs(call('HKEYS', index)) do
    if sub(field, 1, 1) == 'h' then ids[#ids + 1] = sub(field, 2) end
  end
  return ids
end

-- Brokers drop what has expired by their own clocks, so they are not told.
if state.count > 0 and since(state.swept_at) > (state.count < limit and SWEEP_PERIOD or 1000) then
  local all = call('HKEYS', index)
  local passed = tonumber(call('HGET', index, 'swept')) or 0 -- the fields that earlier slices kept
  local last = math.min(passed + SLICE, #all)
  for i = passed + 1, last do
    if sub(all[i], 1, 1) == 'h' and struct.unpack('>I6', call('HGET', index, all[i])) < now then
      state.count = state.count - call('HDEL', index, all[i])
    else
      passed = passed + 1
    end
  end
  if last < #all then
    write('HSET', index, 'swept', passed)
  else
    state.swept_at = now
    call('HDEL', index, 'swept')
  end
end

local announced, refused = call('EXISTS', unpublished) == 1, 0
if announced and (since(state.published_at) >= gap
  or (tonumber(redis.pcall('HLEN', unpublished)) or 0) >= SLICE) then
  local changes = call('HKEYS', unpublished)
  for i, id in ipairs(changes) do changes[i] = id .. sub(call('HGET', unpublished, id), 1, #NOT_ENDED) end
  call('DEL', unpublished)
  state.page, state.published_at, announced = state.page + 1, now, false
  call('HSET', index, 'p' .. state.page, table.concat(changes))
  call('HDEL', index, 'p' .. state.page - PAGES)
end

local function put(id, fence, left, entry)
  local before = call('HGET', index, 'h' .. id)
  if before and sub(before, 7, 13) == fence and math.abs(struct.unpack('>I6', before) - now - left) < 100 then
    return
  elseif not before and state.count >= limit then
    refused = refused + 1
    return
  end
  local value = struct.pack('>I6c7I6', now + left, fence, left) .. entry
  state.count = state.count + write('HSET', index, 'h' .. id, value)
  local is_new = not before and not call('HGET', unpublished, id)
  call('HSET', unpublished, id, NOT_ENDED .. (is_new and instance or ''))
end

local function remove(id, ending)
  local before = call('HGET', index, 'h' .. id)
  local fence, is_final = struct.unpack('>I7B', ending)
  -- A request_id may have given the id to a later hold.
  if before and struct.unpack('>I7', before, 7) > fence then return end
  state.count = state.count - call('HDEL', index, 'h' .. id)
  local change = call('HGET', unpublished, id) or NOT_ENDED
  local ended = struct.unpack('>I7', change)
  if change == NOT_ENDED .. instance then
    call('HDEL', unpublished, id)
  elseif fence > ended or fence == ended and is_final == 1 then
    call('HSET', unpublished, id, ending)
  end
end

for i = 10, #ARGV do
  local change = ARGV[i]
  local id = sub(change, 1, 12)
  if #change > 20 then
    put(id, sub(change, 13, 19), (struct.unpack('>I6', change, 20)), sub(change, 26))
  else
    remove(id, sub(change, 13))
  end
end
local pending = call('EXISTS', unpublished) == 1
if pending and not announced then
  local listeners = redis.pcall(ARGV[6], ARGV[7], '.')
  if type(listeners) == 'number' then state.listeners = listeners end
end

local pages = read_edition == state.edition and read_page >= state.page - PAGES and {}
for page = read_page + 1, pages and state.page or 0 do
  pages[#pages + 1] = call('HGET', index, 'p' .. page) or ''
end

local entries = {}
for first = 1, #wanted, 12 do
  local id = sub(wanted, first, first + 11)
  local entry = call('HGET', index, 'h' .. id)
  if entry then
    local expires, fence, length, offset = struct.unpack('>I6c7I6', entry)
    local left = math.min(expires - now, length) -- in case the clock has stepped back
    if left > 0 then entries[#entries + 1] = id .. struct.pack('>I6c7', left, fence) .. sub(entry, offset) end
  end
end

local turn_in = math.max(turn_wanted - since(state.turn_at), 0)
if turn_wanted > 0 and turn_in == 0 then state.turn_at = now end

local updated = struct.pack(STATE, state.edition, state.page, state.count, state.published_at,
  state.swept_at, state.turn_at, state.listeners)
if updated ~= stored and (stored or #ARGV > 9 or turn_wanted > 0) then
  write('HSET', index, 'state', updated)
end
-- An empty index stays only until every broker has read its last page.
if state.count == 0 and call('PTTL', index) == -1 then call('PEXPIRE', index, LINGER) end
return { state.edition, state.page, pages and table.concat(pages), pages and '' or table.concat(all_ids()),
  entries, refused, turn_in, gap, pending and 1 or 0 }
