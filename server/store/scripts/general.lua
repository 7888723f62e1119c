-- Runs the operations in `rest`, on locks in any state, and adds their results to `reply`.
-- It is part of batch.lua, whose locals it and the files that it includes can see.

local DONE, QUEUED, BUSY, FOREIGN, GONE, CLOSED, VOID = 0, 1, 2, 3, 4, 5, 6
local UPGRADE, NEWER, DAMAGED, QUEUE_FULL, OUT_OF_MEMORY, MOVED, STILL_KEPT = 7, 8, 9, 10, 11, 12, 13
local CLEARING = 14
-- A step of work is a field read or written, or so many bytes of one: two or three µs. Operations
-- always run, but the jobs that grow with a lock's size stop once the batch has done MOST_WORK.
local MOST_WORK, BYTES_PER_STEP = 1200, 1024
local restoring = closed == 1 and now < opens_at
-- The quiet period may yet be made longer, and the broker that ended this hold may have gone by then.
local tombstone_end = restoring and function(hold)
  if hold.watched then return opens_at end
  return math.max(math.min(hold.expires, opens_at + 120000), opens_at)
end

local batch = {
  fence = first_fence, -- the last one given out
  notices = {}, -- ticket -> what its broker is told
  lost = false, -- an eviction has left nothing to rebuild a lock from
  work = 0,
}
local wanted = {} -- the verbs that the batch has
local lender_ids = {} -- an operation on a loan begins with 'S' and its lender's id
for position = 2, #rest, 2 do
  local text = rest[position]
  if sub(text, 1, 1) == 'S' then lender_ids[position], rest[position] = sub(text, 2, 13), sub(text, 14) end
  wanted[sub(rest[position], 1, 1)] = true
end

-- `ms` is what the hold has left if the outcome is DONE or STILL_KEPT, and else when to ask again.
local function result(outcome, ms, fence, since, old_fence, text, fence_lives)
  return pack('>BI6I7I6B', outcome, ms or 0, fence or 0, since or 0,
    (old_fence and 1 or 0) + (fence_lives and 2 or 0)) .. (text or '')
end

--include notices
--include fields
--include expiries
--include record
--include lives
--include lock
--include verbs
local fields = fields_module()
local expiries = expiries_module(fields)
local record = record_module(fields, expiries)
local lives = lives_module()
local backup
if register then
  --include register
  backup = register_module(fields)
end
local locks = lock_module(fields, expiries, record, lives, backup)
local verbs = verbs_module(expiries, record, lives, locks)
if wanted.L or wanted.T then
  --include upkeep
  upkeep_module(verbs, expiries, record, lives, locks)
end
if wanted.I or wanted.E then
  --include listing
  listing_module(verbs, expiries, record, locks)
end
local restore_alone
if restoring and quorum == 0 and not register then -- luacheck: ignore 542
  --include alone
end

local function not_ours(lock, verb)
  if lock.newer then return result(NEWER, 0, 0, 0, false, lock.newer) end
  if verb == 'A' then return result(closed == 1 and CLOSED or FOREIGN) end
  if verb ~= 'I' and verb ~= 'E' then return result(GONE) end
  return result(FOREIGN, call('PTTL', lock.key) + 1, 0, 0, false, call('TYPE', lock.key).ok)
end

local opened = {} -- by key, and in order
local op = { -- each in turn; the fields are those of Op in store/op.h
  waits = false, only_reenters = false, silent = false, restorable = false, only_checks = false,
  repeatable = false, adopts = false, owned = false, repeats = false, lease = 0, keep = 0, ends_at = 0,
  fence = 0, party = false,
}

-- Redis may know less of a party's owner than its own stream's operation says: only the process,
-- after a crowded batch, or nothing, after a restoring or a change of broker.
local function learn_owner(lock, said)
  local party = lock.parties[said.id]
  if not party or party.note == said.note or party.ticket ~= said.ticket then return end
  local known, length = struct.unpack('>I2', party.note), struct.unpack('>I2', said.note)
  if length <= known then return end
  party.note = sub(said.note, 1, length + 2) .. sub(party.note, known + 3)
  record.save(lock, party)
end

local lending
local function apply(key, text, lender_id)
  local lock = opened[key]
  if not lock then
    local restored = restore_alone and restore_alone(key, text)
    if restored then return restored end
    lock = locks.open(key)
    opened[key], opened[#opened + 1] = lock, lock
  end
  local verb, waits, only_reenters, silent, restorable, only_checks, repeatable, adopts, owned, repeats
  local offset
  verb, waits, only_reenters, silent, restorable, only_checks, repeatable, adopts, owned, repeats,
    op.lease, op.keep, op.ends_at, op.fence, offset = struct.unpack(OPERATION, text)
  if lock.foreign then return not_ours(lock, verb) end
  local party, note_offset = record.read_party(text, offset)
  party.note = note_offset > #text and broker_name or sub(text, note_offset)
  op.party, op.waits, op.only_reenters, op.silent = party, waits == 1, only_reenters == 1, silent == 1
  op.restorable, op.only_checks = restorable == 1, only_checks == 1
  op.repeatable, op.adopts, op.owned, op.repeats = repeatable == 1, adopts == 1, owned == 1, repeats == 1
  local own = lock.unfinished and record.find(lock, party.id)
  if own and own.state ~= locks.WAITING and own.expires <= now then locks.lapses().drop(lock, own) end
  local concerns_lender = lender_id or lock.lenders or record.lends(party)
  local was_awaited = lock.waiters > 0
  if not lending and (concerns_lender or verb == 'Q') then
    --include lending
    lending = lending_module(verbs, record, locks)
  end
  if lender_id then lending.settle(lock, op, verb, lender_id) end
  local outcome = verbs.is_overtaken(lock, op) and result(MOVED) or verbs[verb](lock, op)
  if op.owned and note_offset <= #text then learn_owner(lock, party) end
  locks.advance(lock)
  return concerns_lender and lending.conclude(lock, party, lender_id, was_awaited, outcome) or outcome
end

local damaged = {} -- key -> the error that it caused
for position = 1, #rest, 2 do
  local key = keys[rest[position]]
  local ok, outcome = pcall(apply, key, rest[position + 1], lender_ids[position + 1])
  if not ok then damaged[key] = type(outcome) == 'table' and outcome.err or tostring(outcome) end
  reply[position + 2], reply[position + 3] = rest[position], outcome
end
if batch.lost then return redis.error_reply('LOST evicted') end
for _, lock in ipairs(opened) do
  if not damaged[lock.key] then locks.close(lock) end
end
for position = 1, #rest, 2 do
  local lock = opened[keys[rest[position]]]
  if lock and lock.unfinished and not damaged[lock.key] then
    reply[1], lock.unfinished = reply[1] .. pack('>I2', rest[position]), false
  end
end
-- Nothing was written to a damaged lock, so every operation on it fails.
for position = 1, next(damaged) and #rest or 0, 2 do
  local cause = damaged[keys[rest[position]]]
  if cause then reply[position + 3] = result(DAMAGED, 0, 0, 0, false, cause) end
end
reply[2] = deliver(batch.notices, own_instance, channel_prefix .. 'broker:')
