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
  'acquire_owners', 'spare_fences',
  -- batch.lua
  'LAYOUT', 'STAMP', 'OPERATION', 'ENTRY', 'PARTY_SIZE', 'WATCHED', 'AGREED', 'keys', 'call', 'try',
  'pack', 'sub', 'format', 'now', 'now_us', 'register', 'copy_prefix', 'first_fence', 'out_of_memory',
  'with_owner',
  -- general.lua
  'result', 'DONE', 'QUEUED', 'BUSY', 'GONE', 'CLOSED', 'VOID', 'UPGRADE', 'QUEUE_FULL', 'OUT_OF_MEMORY',
  'MOVED', 'STILL_KEPT', 'CLEARING', 'MOST_WORK', 'BYTES_PER_STEP', 'restoring', 'tombstone_end', 'wanted',
  -- the included files
  'deliver', 'fields_module', 'expiries_module', 'record_module', 'register_module', 'lock_module',
  'verbs_module', 'lives_module', 'upkeep_module', 'listing_module', 'restoring_module', 'lending_module',
}
globals = { 'rest', 'batch', 'reply', 'freed', 'changed' }
ignore = { '211/.*_module', '211/deliver' }
files['batch.lua'] = { ignore = { '211', '231', '241' } }
files['general.lua'] = { ignore = { '211', '221' } }
files['verbs.lua'] = { ignore = { '211', '212' } }
files['alone.lua'] = { globals = { 'restore_alone' } }
files['acquire.lua'] = {
  read_globals = { 'find', 'save', 'NONE', 'WAITING', 'RESERVED', 'HELD', 'KEPT', 'ENDED', 'expiries',
    'lives', 'locks', 'lease_end', 'holding', 'extend', 'take_over' },
  globals = { 'verbs' },
}
files['lapses.lua'] = {
  read_globals = { 'find', 'remove', 'wake', 'has_time', 'expiries', 'lives', 'RESERVED', 'WAITER_LIFE',
    'MOST_SEARCHED', 'TURN' },
}
files['sole.lua'] = { globals = { 'lock', 'found', 'record', 'enter', 'HELD' } }
files['rewind.lua'] = { globals = { 'lock', 'find', 'save', 'expiries', 'lives', 'NONE', 'WAITING' } }
