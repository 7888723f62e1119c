-- The lock script runs one batch of operations. It is these files, joined in order:
-- header, notices, fields, expiries, record, lock, verbs, batch.
-- store/batch.cc writes its input and reads its reply.
--
-- KEYS: one lock for each operation, then the fence counter if the header says so.
-- ARGV: the header, then the operations: plain releases, renewals, acquires and fences; the rest.
-- Reply: the time and the plain acquires' fence; the notices for the calling broker; then the index
--   and the result of each operation but the plain ones that succeeded.
--
-- A lock is a hash. With one holder and no waiter it has `mode`, `sole` and `note`, and the
-- holder's lease is the key's TTL. Plain operations handle that form in two calls. Any other
-- state takes the full form of record.lua.

local LAYOUT = 'lockbroker:1'

-- A party is id(12) ticket(14) mode(1) permits(4) capacity(4) re-entry key(12) attempt(4), and a
-- ticket is the broker's instance(8) and its serial for the hold(6). `sole` is a party and a stamp.
local ID_AND_TICKET, PARTY_SIZE = 26, 51
-- Added to the mode: the hold lives on a stream; a Redlock vote has fixed its fence.
local WATCHED, AGREED = 4, 8
local STAMP = '>I7I6' -- fence, time of the grant

local has_counter, needs_counter, takes_fences, closed, quorum, sharded, survey, opens_at,
  void_after, fence_floor, plain_releases, plain_renewals, plain_acquires, plain_fences,
  renewal_lease, acquire_lease, queue_limit, own_instance, channel_prefix, slot_tag, broker_name =
  struct.unpack('>BBBBBBBI6I6I7I2I2I2I2I5I5I4c8Bc0Bc0I2c0', ARGV[1])

local call, pcall_redis, sub = redis.call, redis.pcall, string.sub
local clock = call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now = math.floor(now_us / 1000)

-- What the operations of a batch share.
local batch = {
  fence = 0, -- the last one given out
  out_of_memory = false,
  freed = {}, -- keys that were deleted
  changed = {}, -- keys whose holders changed
  notices = {}, -- ticket -> what its broker is told
}

-- Redis would write a large number with an exponent.
local function digits(number)
  return string.format('%d', number)
end

local function write_sole(key, sole, note, expires)
  call('HSET', key, 'mode', LAYOUT, 'sole', sole, 'note', note)
  call('PEXPIREAT', key, expires)
end

local DONE, QUEUED, BUSY, FOREIGN, GONE, CLOSED, VOID = 0, 1, 2, 3, 4, 5, 6
local UPGRADE, NEWER, DAMAGED, QUEUE_FULL, OUT_OF_MEMORY = 7, 8, 9, 10, 11

-- `left` is in ms: a hold's lease, or the time until a waiter should ask again.
local function result(outcome, left, fence, since, old_fence, text)
  return struct.pack('>BI6I7I6B', outcome, left or 0, fence or 0, since or 0, old_fence and 1 or 0)
    .. (text or '')
end
