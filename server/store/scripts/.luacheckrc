-- The build puts each included file in place, where it sees the locals above it.
std = 'lua51'
max_line_length = 110
read_globals = {
  'redis', 'struct', 'KEYS', 'ARGV',
  -- header.def
  'has_counter', 'least_counter', 'in_cluster', 'registers', 'evicts_any_key', 'takes_fences',
  'closed', 'quorum', 'sharded', 'asks_who_listens', 'opens_at', 'void_after', 'fence_floor',
  'releases', 'renewals', 'acquires', 'fences', 'renewal_lease', 'acquire_lease', 'queue_limit',
  'era', 'record_key', 'own_instance', 'channel_prefix', 'slot_tag', 'broker_name', 'acquire_waits',
  'acquire_owners',
  -- batch.lua
  'LAYOUT', 'STAMP', 'OPERATION', 'ENTRY', 'PARTY_SIZE', 'WATCHED', 'AGREED', 'keys', 'call', 'try',
  'pack', 'sub', 'format', 'now', 'register', 'copy_prefix', 'first_fence', 'out_of_memory', 'rest',
  'with_owner',
  -- general.lua
  'result', 'DONE', 'QUEUED', 'BUSY', 'GONE', 'CLOSED', 'VOID', 'UPGRADE', 'QUEUE_FULL', 'OUT_OF_MEMORY',
  'MOVED', 'STILL_KEPT',
  -- the included files
  'deliver', 'fields_module', 'expiries_module', 'record_module', 'register_module', 'lock_module',
  'verbs_module',
}
globals = { 'batch', 'reply', 'freed', 'changed' }
ignore = { '211/.*_module', '211/deliver' }
files['batch.lua'] = { ignore = { '211', '231', '241' } }
files['general.lua'] = { ignore = { '211' } }
files['rewind.lua'] = { globals = { 'lock', 'find', 'save', 'expiries', 'NONE', 'WAITING' } }
