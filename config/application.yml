# One Redis server, and every setting of the broker at its default.
#   lockbroker --config config/application.yml --check-config
# A Spring service's own application.yml works too: keys of other components are ignored.
spring:
  data:
    redis:
      host: ${REDIS_HOST:localhost}
      port: 6379
      database: 0
      password: ${REDIS_PASSWORD:}
      lettuce:
        pool:
          max-active: 8 # at least 2: one connection carries notifications
          max-idle: 8
          min-idle: 0

lockbroker:
  # One address or a list; unix:/run/lockbroker/broker.sock works too.
  # An address beyond loopback needs auth.token or tls.client-ca.
  listen: 127.0.0.1:7379
  socket-mode: "0660"
  # The watchdog's lease, the default fixed lease, and the pause after Redis loses data.
  # Brokers on one Redis may differ: the pause is then the longest of their leases.
  lease: 10s
  key-prefix: ""
  shutdown-grace: 25s
  cache:
    ttl: 300s
    absent-ttl: 30s
    jitter: 0.1
    wait: 30s
  log:
    level: info
    format: text # or json
  # id: orders-1 # the host name by default
  # management:
  #   listen: 127.0.0.1:7380 # /metrics, /healthz, /readyz
  # tls:
  #   cert: /etc/lockbroker/tls.crt
  #   key: /etc/lockbroker/tls.key
  #   client-ca: /etc/lockbroker/ca.crt
  # auth:
  #   token: ${BROKER_TOKEN}
  #   admin-token: ${BROKER_ADMIN_TOKEN}
