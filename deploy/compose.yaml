# Prefect, PostgreSQL, an S3 server and a worker on one host. docs/operating.md says how to start it.
# Every secret comes from the environment, and only loopback ports are published.
name: adcore

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: ["CMD", "pg_isready", "--username", "prefect"]
      interval: 5s

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port, which needs keys, listens beyond the container.
    command: server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 -s3.ip.bind=0.0.0.0
      -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?}
      AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?}
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]

  prefect:
    image: adcore
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    command: python -m adcore.flows.server 0.0.0.0 4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?}
      PREFECT_SERVER_UI_API_URL: /api
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      start_period: 2m

  worker:
    # The service above builds it. Two builds of one tag can collide.
    image: adcore
    pull_policy: never
    restart: unless-stopped
    command:
      - sh
      - -c
      - >-
        python -m adcore.flows.pool adcore &&
        prefect deploy --all --no-prompt --prefect-file /etc/adcore/prefect.yaml &&
        exec prefect worker start --pool adcore
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?}
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?}
      AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?}
      ADCORE_CONFIG: /var/lib/adcore/adcore.toml
    volumes:
      - cache:/var/lib/adcore
      - ${ADCORE_CONFIG:?}:/var/lib/adcore/adcore.toml:ro
    depends_on:
      prefect: {condition: service_healthy}
      s3: {condition: service_started}

volumes:
  postgres:
  s3:
  cache:
