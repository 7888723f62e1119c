# LOCKBROKER_TOKEN=$(openssl rand -hex 32) docker compose -f deploy/compose/compose.yml up
name: lockbroker

services:
  redis:
    image: redis:7
    command: [redis-server, --maxmemory-policy, noeviction]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

  lockbroker:
    image: lockbroker:0.2.0
    build:
      context: ../..
      dockerfile: deploy/image/Dockerfile
    environment:
      SPRING_DATA_REDIS_HOST: redis
      LOCKBROKER_LISTEN: 0.0.0.0:7379
      LOCKBROKER_AUTH_TOKEN: ${LOCKBROKER_TOKEN:?set it to a random string}
      LOCKBROKER_MANAGEMENT_LISTEN: 0.0.0.0:7380
    ports:
      - 127.0.0.1:7379:7379
      - 127.0.0.1:7380:7380
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s # longer than shutdown-grace
    depends_on:
      redis:
        condition: service_healthy
    # Healthy means granting. On a Redis that has just started, that takes a lease and a second.
    healthcheck:
      test: [CMD, lockctl, health]
      interval: 2s
      start_period: 30s

  # Stands for your application: it starts once locks can be granted, and takes one.
  app:
    image: lockbroker:0.2.0
    pull_policy: never
    entrypoint: [lockctl, acquire, demo]
    environment:
      LOCKBROKER_ADDRESS: lockbroker:7379
      LOCKBROKER_TOKEN: ${LOCKBROKER_TOKEN}
    depends_on:
      lockbroker:
        condition: service_healthy
