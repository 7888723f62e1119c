# Redis Cluster. The nodes are only seeds: the broker learns the rest from them.
spring:
  data:
    redis:
      password: ${REDIS_PASSWORD:}
      cluster:
        nodes:
          - redis-0:6379
          - redis-1:6379
          - redis-2:6379

lockbroker:
  # A hold survives a Redis outage of half the lease, and Cluster takes 15 s by default to notice
  # a failure. So lengthen the lease, and have each node notice within 5 s:
  #   cluster-node-timeout 5000
  lease: 30s
