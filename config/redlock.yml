# Redlock: three or more independent masters, with no replication between them.
# Locks work while a majority is up. Semaphores are refused, and waiters keep their order only
# within one broker.
lockbroker:
  redlock:
    # redis://user:password@host:port/database, or rediss:// for TLS.
    # Percent-encode a comma or a % in a password.
    nodes:
      - redis://redis-a:6379
      - redis://redis-b:6379
      - redis://redis-c:6379
