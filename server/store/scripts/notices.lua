-- Sends each broker its notices in one message, as a letter and a serial(6) for each ticket.
-- Returns those of the calling broker, which need no message.
local function deliver(notices, caller, prefix)
  local by_instance = {}
  for ticket, letter in pairs(notices) do
    local instance = string.sub(ticket, 1, 8)
    local list = by_instance[instance] or {}
    by_instance[instance], list[#list + 1] = list, letter .. string.sub(ticket, 9)
  end
  for instance, list in pairs(by_instance) do
    if instance ~= caller then redis.pcall('PUBLISH', prefix .. instance, table.concat(list)) end
  end
  return table.concat(by_instance[caller] or {})
end
