-- The build puts each included file in place, where it sees the locals above it.
std = 'lua51'
max_line_length = 110
read_globals = {
  'redis', 'struct', 'KEYS', 'ARGV',
  -- batch.lua
  'LAYOUT', 'STAMP', 'OPERATION', 'WATCHED', 'AGREED', 'keys', 'call', 'try', 'pack', 'sub', 'format',
  'closed', 'quorum', 'opens_at', 'void_after', 'queue_limit', 'own_instance', 'channel_prefix',
  'broker_name', 'now', 'first_fence', 'out_of_memory', 'rest',
  -- general.lua
  'result', 'DONE', 'QUEUED', 'BUSY', 'GONE', 'CLOSED', 'VOID', 'UPGRADE', 'QUEUE_FULL', 'OUT_OF_MEMORY',
  'MOVED',
  -- the included files
  'deliver', 'fields_module', 'expiries_module', 'record_module', 'lock_module', 'verbs_module',
}
globals = { 'batch', 'reply', 'freed', 'changed' }
ignore = { '211/.*_module', '211/deliver' }
files['batch.lua'] = { ignore = { '211', '231', '241' } }
files['general.lua'] = { ignore = { '211' } }
