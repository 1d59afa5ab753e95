# The proxy on 127.0.0.1:8080 and its console on 127.0.0.1:8081, with Redis and a demo backend. See docs/deploying.md.
#
#   docker compose up
#   ONCEWARD_UPSTREAM=http://host.docker.internal:9000 docker compose up    # your own backend
#   docker compose exec proxy cat /var/lib/onceward/admin-token             # the console's token
#
# Put ONCEWARD_UPSTREAM in a file named .env beside this one, so that every compose command sees it.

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
      - "127.0.0.1:${ONCEWARD_ADMIN_PORT:-8081}:8081"
    environment:
      ONCEWARD_CONFIG: /etc/onceward/onceward.toml
      ONCEWARD_UPSTREAM: ${ONCEWARD_UPSTREAM:-http://demo:9000}
    volumes:
      - ./deploy/compose:/etc/onceward:ro
      - ./deploy/separate-demo-keys:/usr/local/sbin/onceward:ro
      - secret:/var/lib/onceward:ro
    extra_hosts:
      - host.docker.internal:host-gateway
    # Longer than upstream.give_up, so that a stop never cuts a payment off.
    stop_grace_period: 135s
    depends_on:
      secret: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
      demo: { condition: service_started }

  # Writes the store's secret and the console's token on the first run, and exits. Neither is logged.
  secret:
    <<: *onceward
    entrypoint: [sh, -ec]
    command:
      - |
        onceward secret /var/lib/onceward/store-secret
        onceward secret /var/lib/onceward/admin-token
        echo "The console is at http://127.0.0.1:${ONCEWARD_ADMIN_PORT:-8081}. To get its token, run:"
        echo "  docker compose exec proxy cat /var/lib/onceward/admin-token"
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
