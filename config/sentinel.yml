# A master and its replicas, watched by Redis Sentinel.
spring:
  data:
    redis:
      password: ${REDIS_PASSWORD:} # of the master and the replicas
      sentinel:
        master: mymaster
        nodes:
          - sentinel-0:26379
          - sentinel-1:26379
          - sentinel-2:26379
        password: ${SENTINEL_PASSWORD:} # Sentinel's own; it does not inherit the one above

lockbroker:
  # A hold survives a Redis outage of half the lease, and Sentinel takes 30 s by default to notice
  # a failure. So lengthen the lease, and have each Sentinel notice within 5 s:
  #   sentinel down-after-milliseconds mymaster 5000
  lease: 30s
