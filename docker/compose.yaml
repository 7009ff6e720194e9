# docker/up makes the secrets that this needs, and starts it. See docs/deployment.md.
name: maskmill

x-worker: &worker
  environment:
    MASKMILL_SERVER: http://service:8000
    MASKMILL_TOKEN: ${MASKMILL_WORKER_TOKEN:?run docker/up, which makes the secrets}
  depends_on:
    service: { condition: service_healthy }
  volumes: [/work]
  init: true
  restart: unless-stopped
  stop_grace_period: 5m # More than --stop-seconds, in which a worker saves and hands its job back.

services:
  database:
    image: postgres:17.6-bookworm
    environment:
      POSTGRES_USER: maskmill
      POSTGRES_DB: maskmill
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/up, which makes the secrets}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, maskmill]
      interval: 2s
      retries: 30
    restart: unless-stopped

  service:
    build: { context: .., dockerfile: docker/Dockerfile, target: service }
    command: [serve, --host, 0.0.0.0, --port, "8000", --data-dir, /data, --no-worker]
    environment:
      MASKMILL_DATABASE_URL: postgresql://maskmill:${POSTGRES_PASSWORD:?}@database:5432/maskmill
      MASKMILL_ADMIN_TOKEN: ${MASKMILL_ADMIN_TOKEN:?run docker/up, which makes the secrets}
      MASKMILL_WORKER_TOKEN: ${MASKMILL_WORKER_TOKEN:?}
    ports: ["${MASKMILL_ADDRESS:-127.0.0.1:8000}:8000"]
    volumes: ["data:/data"]
    depends_on:
      database: { condition: service_healthy }
    init: true
    restart: unless-stopped

  pipeline:
    <<: *worker
    build: { context: .., dockerfile: docker/Dockerfile, target: pipeline }
    command: [worker, --can, prepare, --name, pipeline, --stop-seconds, "280"]

  trainer:
    <<: *worker
    build: &trainer-image { context: .., dockerfile: docker/Dockerfile, target: trainer }
    command: [worker, --can, train, --gpus, none, --name, cpu-trainer, --stop-seconds, "280"]
    shm_size: 2gb
    depends_on:
      service: { condition: service_healthy }
      # Once the service knows of that one, this one leaves it the jobs that may run on a GPU.
      gpu-trainer: { condition: service_healthy, required: false }

  gpu-trainer:
    <<: *worker
    profiles: [gpu]
    build: *trainer-image
    command: [worker, --can, train, --name, gpu-trainer, --stop-seconds, "280"]
    shm_size: 16gb # NCCL's processes talk through it, and Docker's default is 64 MB.
    ulimits: { memlock: -1 }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

volumes:
  data:
  database:
