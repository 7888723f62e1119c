-- The build joins these files, so the locals of one are seen by those after it.
std = 'lua51'
max_line_length = 110
read_globals = {
  'redis', 'struct', 'KEYS', 'ARGV', 'deliver',
  'LAYOUT', 'ID_AND_TICKET', 'PARTY_SIZE', 'STAMP', 'has_counter', 'needs_counter', 'takes_fences',
  'closed', 'quorum', 'sharded', 'survey', 'opens_at', 'void_after', 'fence_floor',
  'plain_releases', 'plain_renewals', 'plain_acquires', 'renewal_lease', 'acquire_lease',
  'queue_limit', 'own_instance', 'channel_prefix', 'slot_tag', 'broker_name', 'call', 'pcall_redis',
  'sub', 'now_us', 'now', 'digits', 'write_sole', 'result', 'DONE', 'QUEUED', 'BUSY', 'FOREIGN',
  'GONE', 'CLOSED', 'VOID', 'UPGRADE', 'NEWER', 'DAMAGED', 'QUEUE_FULL', 'OUT_OF_MEMORY',
  'WATCHED', 'AGREED', 'plain_fences',
  'fields_module', 'expiries_module', 'record_module', 'lock_module', 'verbs_module',
}
globals = { 'batch' }
ignore = { '211/.*_module', '211/deliver' }
files['header.lua'] = { ignore = { '211' } }
