-- Tells a register that is yet to be made from one that has been evicted: the master's record has
-- a mark for each that exists. It is part of batch.lua.
local mark = era .. record_key
local marked = call('HGET', register, 'lockbroker:mark')
if marked ~= mark then
  -- In Cluster the record is in another slot, so out of reach while that is moving.
  local field = 'register:' .. slot_tag
  local noted = try('HMGET', record_key, 'era', field)
  if noted.err then
    if evicts_any_key == 1 and not marked then return redis.error_reply('TRYAGAIN ' .. noted.err) end
  elseif noted[1] ~= era or (noted[2] == mark and not marked) then
    return redis.error_reply('LOST evicted')
  else
    call('PERSIST', register) -- a write that a full Redis allows, after which it allows the rest
    call('HSET', record_key, field, mark)
    call('HSET', register, 'lockbroker:mark', mark)
  end
end
