# Redis, PostgreSQL and one of each part. docs/deployment.md says how to start it.
name: denoised

x-service: &service
  restart: unless-stopped
  logging:
    driver: local
    options: { max-size: 5m, max-file: "4" }

x-part: &part
  <<: *service
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  user: ${DENOISED_USER:-1000:1000}
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  environment:
    DENOISED_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379/0
    DENOISED_DATABASE_URL: postgresql://denoised:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/denoised
  volumes:
    - type: bind
      source: ${DENOISED_DATA:?set it in deploy/.env to the home folder}
      target: /data
      bind: { create_host_path: false } # Docker would make it as root
  depends_on:
    redis: { condition: service_healthy }
    postgres: { condition: service_healthy }
  healthcheck: { disable: true } # the scheduler's speaks for every part

x-worker: &worker
  <<: *part
  stop_grace_period: 60s # to finish the job in hand; a longer one is done again

services:
  redis:
    <<: *service
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?set it in deploy/.env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in deploy/.env}
    volumes: [redis:/data]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      retries: 12

  postgres:
    <<: *service
    image: postgres:15-alpine
    environment:
      POSTGRES_USER: denoised
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, which the temporary server of the first start does not offer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, denoised]
      interval: 5s
      retries: 12

  watcher:
    <<: *part
    command: [watcher]

  scheduler:
    <<: *part
    command: [scheduler]
    healthcheck:
      test: [CMD, dctl, status, --check]
      interval: 60s
      timeout: 30s
      start_period: 60s

  worker:
    <<: *worker
    command: [worker, --device, cpu]

  worker-bpfa:
    <<: *worker
    profiles: [bpfa]
    command: [worker, --queues, bpfa]

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    build: { context: .., dockerfile: deploy/Dockerfile, args: { DEVICE: cuda } }
    command: [worker, --device, cuda]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  redis:
  postgres:
