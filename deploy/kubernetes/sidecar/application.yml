# The service's own file, unchanged. The broker reads only the Redis settings.
server:
  port: 8080
spring:
  application:
    name: orders
  data:
    redis:
      host: localhost
---
spring:
  config:
    activate:
      on-profile: prod
  data:
    redis:
      host: redis
      password: ${REDIS_PASSWORD}
