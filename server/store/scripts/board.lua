-- What brokers share for the operator's sake: history, the fleet, and waits that may be deadlocks.
-- insight/board.cc calls it. Each of the three is one hash with a TTL. A full Redis may refuse.
--
-- KEYS: that hash.
-- ARGV: a verb, and its arguments, as below.
-- Reply: a list of texts. Times are Redis's, in ms.
local key, call, pack, format = KEYS[1], redis.call, struct.pack, string.format
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local verbs = {}

-- History has a ring for each shelf: `next:SHELF` counts its entries, which are at `SHELF:PLACE`.
-- An entry is its time and a record, which begins with a lock's key.
local SHELVES, RING, MEMORY, PAGE = 2, 2000, 7 * 24 * 3600 * 1000, 500

local function count_of(shelf) return tonumber(call('HGET', key, 'next:' .. shelf)) or 0 end

function verbs.remember() -- each argument is a shelf, the age of a record, and that
  local counts, words = {}, {}
  for i = 2, #ARGV do
    local shelf, age, offset = struct.unpack('>BI6', ARGV[i])
    local count = counts[shelf] or count_of(shelf)
    counts[shelf] = count + 1
    words[#words + 1] = format('%d:%d', shelf, count % RING)
    words[#words + 1] = pack('>I6', now - age) .. string.sub(ARGV[i], offset)
  end
  for shelf, count in pairs(counts) do
    words[#words + 1] = 'next:' .. shelf
    words[#words + 1] = format('%d', count)
  end
  call('HSET', key, unpack(words))
  call('PEXPIRE', key, MEMORY)
  return {}
end

function verbs.recall(wanted, extent, most) -- up to about `most` of each shelf, newest first
  local found = {}
  for shelf = 0, SHELVES - 1 do
    local count, enough = count_of(shelf), #found + most
    local oldest = math.max(count - RING, 0)
    for newest = count - 1, oldest, -PAGE do
      if #found >= enough then break end
      local places = {}
      for number = newest, math.max(newest - PAGE + 1, oldest), -1 do
        places[#places + 1] = format('%d:%d', shelf, number % RING)
      end
      for _, entry in ipairs(call('HMGET', key, unpack(places))) do
        local ended_at, lock = struct.unpack('>I6Bc0', entry)
        if extent == 'prefix' then lock = string.sub(lock, 1, #wanted) end
        if lock == wanted and ended_at > now - MEMORY then found[#found + 1] = entry end
      end
    end
  end
  return found
end

-- In the other two hashes each field is a notice: when it was posted, how long it counts, a text.
local HEAD = 10

local function post(field, life, text)
  if text == '' then return call('HDEL', key, field) end
  call('HSET', key, field, pack('>I6I4', now, life) .. text)
  if call('PTTL', key) < tonumber(life) then call('PEXPIRE', key, life) end
end

-- The text of a notice that still counts, and its age.
local function read(field)
  local notice = call('HGET', key, field)
  if not notice then return nil end
  local posted_at, life = struct.unpack('>I6I4', notice)
  if math.abs(now - posted_at) > life then return nil end
  return string.sub(notice, HEAD + 1), math.max(now - posted_at, 0)
end

local function read_with_age(field)
  local text, age = read(field)
  return text and pack('>I6', age) .. text
end

-- Those of all brokers, whose fields are `b` and an instance. It deletes those that have run out.
local function read_brokers()
  local notices = {}
  for _, field in ipairs(call('HKEYS', key)) do
    if string.sub(field, 1, 1) == 'b' then
      local notice = read_with_age(field)
      if notice then notices[#notices + 1] = notice else call('HDEL', key, field) end
    end
  end
  return notices
end

function verbs.attend(instance, life, entry) -- an empty entry leaves the fleet
  -- Only newcomers make the hash grow.
  if call('HEXISTS', key, 'b' .. instance) == 0 then read_brokers() end
  post('b' .. instance, life, entry)
  return {}
end

function verbs.roll(instance, _, entry) -- the fleet; the caller is in it even if Redis is full
  local entries = read_brokers()
  if not read('b' .. instance) then entries[#entries + 1] = pack('>I6', 0) .. entry end
  return entries
end

function verbs.verdict() return { read_with_age('verdict') or '' } end

function verbs.judge(instance, life, verdict)
  if read('judge') == instance then post('verdict', life, verdict) end
  return {}
end

-- An empty report withdraws the last. The caller becomes the judge if there is none, and stays it
-- while any broker reports. Reply: the verdict, the number of reports, and for the judge those.
function verbs.report(instance, life, report, verdict)
  post('b' .. instance, life, report)
  if (read('judge') or instance) ~= instance then
    return { read_with_age('verdict') or '', read('reporters') or '' }
  end
  local reports = read_brokers()
  local reporters = pack('>I4', #reports)
  if #reports == 0 then
    call('DEL', key)
  else
    post('judge', life, instance)
    post('reporters', life, reporters)
    if verdict then post('verdict', life, verdict) end
  end
  return { '', reporters, unpack(reports) }
end

return verbs[ARGV[1]](unpack(ARGV, 2))
