# The proxy on 127.0.0.1:8080, with PostgreSQL and a demo backend. See docs/postgresql.md.
#
#   export POSTGRES_PASSWORD=...    # The first run sets it, and every later one needs the same.
#   docker compose --file deploy/postgres/docker-compose.yml up

x-onceward: &onceward
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  proxy:
    <<: *onceward
    restart: unless-stopped
    ports:
      - "127.0.0.1:${ONCEWARD_PORT:-8080}:8080"
    environment:
      ONCEWARD_CONFIG: /etc/onceward/onceward.toml
      ONCEWARD_UPSTREAM: ${ONCEWARD_UPSTREAM:-http://demo:9000}
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    volumes:
      - .:/etc/onceward:ro
      - ../separate-demo-keys:/usr/local/sbin/onceward:ro
      - secret:/var/lib/onceward:ro
    extra_hosts:
      - host.docker.internal:host-gateway
    # Longer than upstream.give_up, so that a stop never cuts a payment off.
    stop_grace_period: 135s
    depends_on:
      secret: { condition: service_completed_successfully }
      postgres: { condition: service_healthy }
      demo: { condition: service_started }

  # Writes the store's secret on the first run, and exits.
  secret:
    <<: *onceward
    command: [secret, /var/lib/onceward/store-secret]
    network_mode: none
    healthcheck: { disable: true }
    volumes:
      - secret:/var/lib/onceward

  postgres:
    image: postgres:15
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: onceward
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # While the image sets a new database up, it listens only on a Unix socket.
      test: pg_isready --quiet --host 127.0.0.1 --username onceward
      interval: 2s
      start_period: 5m

  demo:
    <<: *onceward
    restart: unless-stopped
    command: [demo, --backend-only, --backend-listen, "0.0.0.0:9000"]
    healthcheck: { disable: true }

volumes:
  postgres:
  secret:
