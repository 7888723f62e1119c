-- A lock's hash fields, read on demand and written once, when the batch ends.
-- A view is a table with `key`, `values` (false for an absent field), `dirty` and `complete`,
-- which is set when Redis has no field that `values` lacks.
local function fields_module()
  local CHUNK = 2000 -- unpack() takes fewer than 8,000 values
  local fields = {}

  function fields.get(view, field)
    local value = view.values[field]
    if value == nil and not view.complete then
      value = call('HGET', view.key, field)
      view.values[field] = value
    end
    return value
  end

  -- False deletes the field.
  function fields.set(view, field, value)
    view.values[field] = value
    view.dirty[field] = true
  end

  local function call_in_chunks(command, key, words, count)
    for first = 1, count, CHUNK do
      call(command, key, unpack(words, first, math.min(first + CHUNK - 1, count)))
    end
  end

  function fields.write(view)
    -- Deleting comes first, and always: a full Redis lets a script grow once it has written.
    local gone, gone_count, kept, kept_count = { 'sole', 'note' }, 2, {}, 0
    for field in pairs(view.dirty) do
      local value = view.values[field]
      if value then
        kept[kept_count + 1], kept[kept_count + 2] = field, value
        kept_count = kept_count + 2
      else
        gone_count = gone_count + 1
        gone[gone_count] = field
      end
    end
    call_in_chunks('HDEL', view.key, gone, gone_count)
    call_in_chunks('HSET', view.key, kept, kept_count)
  end

  return fields
end
