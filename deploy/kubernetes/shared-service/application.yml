spring:
  data:
    redis:
      host: redis
      password: ${REDIS_PASSWORD}

lockbroker:
  listen: 0.0.0.0:7379
  tls:
    cert: /tls/tls.crt
    key: /tls/tls.key
  auth:
    token: ${TOKEN}
    admin-token: ${ADMIN_TOKEN}
  management:
    listen: 0.0.0.0:7380
  log:
    format: json
