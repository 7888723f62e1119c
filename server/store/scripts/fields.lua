-- A lock's hash fields, read on demand and written once, when the batch ends.
-- A view is a table with `key` and `complete`, which is set when Redis has none of its fields.
local function fields_module()
  local CHUNK = 2000 -- unpack() takes fewer than 8,000 values
  -- Deleting comes first, and always: a full Redis lets a script grow once it has written.
  local gone, gone_count, kept, kept_count = { 'sole', 'note', 'owner' }, 3, {}, 0

  -- False if it is absent.
  local function get(view, field)
    local value = not view.complete and call('HGET', view.key, field)
    batch.work = batch.work + 1 + (value and #value / BYTES_PER_STEP or 0)
    return value
  end

  -- For the next write, and once for each field. False deletes it.
  local function set(field, value)
    if value then
      kept[kept_count + 1], kept[kept_count + 2] = field, value
      kept_count = kept_count + 2
    else
      gone_count = gone_count + 1
      gone[gone_count] = field
    end
  end

  local function call_in_chunks(command, key, words, count)
    for first = 1, count, CHUNK do
      call(command, key, unpack(words, first, math.min(first + CHUNK - 1, count)))
    end
  end

  -- To the key, and to its copy if it has one.
  local function write(key, copy)
    call_in_chunks('HDEL', key, gone, gone_count)
    call_in_chunks('HSET', key, kept, kept_count)
    if copy then return write(copy) end
    gone_count, kept_count = 3, 0
  end

  return { get = get, set = set, call_in_chunks = call_in_chunks, write = write }
end
