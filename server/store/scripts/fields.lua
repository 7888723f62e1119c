-- A lock's hash fields, read on demand and written once, when the batch ends.
-- A view is a table with `key` and `complete`, which is set when Redis has none of its fields.
local function fields_module()
  local CHUNK = 2000 -- unpack() takes fewer than 8,000 values
  local fields = {}
  -- Deleting comes first, and always: a full Redis lets a script grow once it has written.
  local gone, gone_count, kept, kept_count = { 'sole', 'note', 'owner' }, 3, {}, 0

  -- False if it is absent.
  function fields.get(view, field)
    return not view.complete and call('HGET', view.key, field)
  end

  -- For the next write, and once for each field. False deletes it.
  function fields.set(field, value)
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
  function fields.write(key, copy)
    call_in_chunks('HDEL', key, gone, gone_count)
    call_in_chunks('HSET', key, kept, kept_count)
    if copy then return fields.write(copy) end
    gone_count, kept_count = 3, 0
  end

  -- False if there is nothing to copy. Not by COPY, which some managed services lack.
  function fields.copy(from, to)
    local words = {}
    for i, field in ipairs(call('HKEYS', from)) do
      words[2 * i - 1], words[2 * i] = field, call('HGET', from, field)
    end
    call('DEL', to)
    call_in_chunks('HSET', to, words, #words)
    return #words > 0
  end

  return fields
end
