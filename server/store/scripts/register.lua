-- On a Redis that may evict, keeps what it takes to rebuild each lock's key, in keys with no TTL.
--
-- The register is a hash with a field for each lock: its expiry and era, and then the sole form's
-- `sole` and `note`. A lock in the full form has a copy instead, which every write goes to as well.
local function register_module(fields)
  local HEAD = 15 -- where the sole form begins
  local backup = {}

  -- UNLINK frees a large key on another thread, but the ACL may lack it.
  local function discard(key)
    if type(try('UNLINK', key)) ~= 'number' then call('DEL', key) end
  end

  -- False if there is nothing to copy. COPY is far faster, but some managed services lack it.
  local function copy(from, to)
    discard(to)
    local copied = try('COPY', from, to)
    if type(copied) == 'number' then
      call('PERSIST', to)
      return copied == 1
    end
    local words = {}
    for i, field in ipairs(call('HKEYS', from)) do
      words[2 * i - 1], words[2 * i] = field, call('HGET', from, field)
    end
    fields.call_in_chunks('HSET', to, words, #words)
    return #words > 0
  end

  -- Puts back a key that has been evicted, and returns whether it did.
  function backup.rebuild(key)
    local entry = call('HGET', register, key)
    if not entry then return false end
    local expires, written_in = struct.unpack(ENTRY, entry)
    if expires <= now then return false end
    call('PERSIST', register) -- a write that a full Redis allows, after which it allows the rest
    if #entry >= HEAD then
      call('HSET', key, 'mode', LAYOUT, 'sole', sub(entry, HEAD, HEAD + PARTY_SIZE - 1),
        'note', sub(entry, HEAD + PARTY_SIZE))
    elseif not copy(copy_prefix .. key, key) then
      -- If it is from an earlier era, that era's end has had its quiet period.
      batch.lost = batch.lost or written_in == era
      return false
    end
    call('PEXPIREAT', key, format('%d', expires))
    return true
  end

  -- Whether the register has the lock as its key has it. An older broker keeps no register.
  function backup.is_current(key, state, sole, note)
    local entry = call('HGET', register, key)
    if not entry then return false end
    if not state then return sub(entry, HEAD) == sole .. note end
    return #entry < HEAD and call('HGET', copy_prefix .. key, 'state') == state
  end

  function backup.save_sole(key, expires, sole, note)
    discard(copy_prefix .. key)
    call('HSET', register, key, pack(ENTRY, expires, era) .. sole .. note)
  end

  function backup.save_full(lock)
    if not lock.copy then copy(lock.key, copy_prefix .. lock.key) end
    call('HSET', register, lock.key, pack(ENTRY, lock.expires, era))
  end

  function backup.forget(key)
    discard(copy_prefix .. key)
    call('HDEL', register, key)
  end

  return backup
end
