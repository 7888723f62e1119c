# Read by the service and by its broker. Each ignores what is not its own.
server:
  address: 127.0.0.1
  port: 8080

spring:
  application:
    name: shop
  data:
    redis:
      host: localhost
      port: 6379
  cache:
    redis:
      time-to-live: 10m

lockbroker:
  listen: 127.0.0.1:7379
