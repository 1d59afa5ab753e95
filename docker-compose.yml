# The proxy on 127.0.0.1:8080, with Redis and a demo backend. See docs/deploying.md.
#
#   docker compose up
#   ONCEWARD_UPSTREAM=http://host.docker.internal:9000 docker compose up    # your own backend

x-onceward: &onceward
  build: .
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
    volumes:
      - ./deploy/compose:/etc/onceward:ro
      - secret:/var/lib/onceward:ro
    extra_hosts:
      - host.docker.internal:host-gateway
    # Longer than upstream.give_up, so that a stop never cuts a payment off.
    stop_grace_period: 135s
    depends_on:
      secret: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
      demo: { condition: service_started }

  # Writes the store's secret on the first run, and exits.
  secret:
    <<: *onceward
    command: [secret, /var/lib/onceward/store-secret]
    network_mode: none
    healthcheck: { disable: true }
    volumes:
      - secret:/var/lib/onceward

  redis:
    image: redis:7
    user: redis
    restart: unless-stopped
    # A Redis that forgets a key lets its retry charge again.
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction --save "" --protected-mode no
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 5m

  demo:
    <<: *onceward
    restart: unless-stopped
    command: [demo, --backend-only, --backend-listen, "0.0.0.0:9000"]
    healthcheck: { disable: true }

volumes:
  redis:
  secret:
