# Two proxies, on 127.0.0.1:8080 and 127.0.0.1:8082, over a Redis primary, two replicas and three Sentinels.
# Any one proxy, data node or Sentinel may stop. See docs/deploying.md.
#
#   docker compose -f deploy/highly-available/docker-compose.yml up

x-onceward: &onceward
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-proxy: &proxy
  <<: *onceward
  restart: unless-stopped
  environment:
    ONCEWARD_CONFIG: /etc/onceward/onceward.toml
    ONCEWARD_UPSTREAM: ${ONCEWARD_UPSTREAM:-http://demo:9000}
  volumes:
    - .:/etc/onceward:ro
    - ../separate-demo-keys:/usr/local/sbin/onceward:ro
    - secret:/var/lib/onceward:ro
  networks: [default, store]
  extra_hosts:
    - host.docker.internal:host-gateway
  # Longer than upstream.give_up, so that a stop never cuts a payment off.
  stop_grace_period: 135s
  depends_on:
    secret: { condition: service_completed_successfully }
    demo: { condition: service_started }
    sentinel-1: { condition: service_healthy }
    sentinel-2: { condition: service_healthy }
    sentinel-3: { condition: service_healthy }

x-redis: &redis
  image: redis:7
  user: redis
  restart: unless-stopped
  entrypoint: [sh, /start-redis]
  environment:
    FIRST_PRIMARY: ${ONCEWARD_SUBNET:-172.29.77}.11

x-sentinel: &sentinel
  <<: *redis
  command: [sentinel]
  depends_on: [redis-1, redis-2, redis-3]
  healthcheck:
    # Ready for a failover once it has found both replicas and both of its peers.
    test: redis-cli -p 26379 info sentinel | grep -q 'slaves=2,sentinels=3'
    interval: 2s
    start_period: 5m

services:
  proxy-1:
    <<: *proxy
    ports: ["127.0.0.1:${ONCEWARD_PORT:-8080}:8080"]
  proxy-2:
    <<: *proxy
    ports: ["127.0.0.1:${ONCEWARD_SECOND_PORT:-8082}:8080"]

  # Writes the store's secret on the first run, and exits.
  secret:
    <<: *onceward
    command: [secret, /var/lib/onceward/store-secret]
    network_mode: none
    healthcheck: { disable: true }
    volumes: ["secret:/var/lib/onceward"]

  demo:
    <<: *onceward
    restart: unless-stopped
    command: [demo, --backend-only, --backend-listen, "0.0.0.0:9000"]
    healthcheck: { disable: true }

  # Addresses are fixed because Docker forgets a stopped container's name, just when Sentinel needs it.
  redis-1:
    <<: *redis
    command: [primary]
    volumes: ["./start-redis:/start-redis:ro", "redis-1:/data"]
    networks: { store: { ipv4_address: "${ONCEWARD_SUBNET:-172.29.77}.11" } }
  redis-2:
    <<: *redis
    command: [replica]
    volumes: ["./start-redis:/start-redis:ro", "redis-2:/data"]
    networks: { store: { ipv4_address: "${ONCEWARD_SUBNET:-172.29.77}.12" } }
  redis-3:
    <<: *redis
    command: [replica]
    volumes: ["./start-redis:/start-redis:ro", "redis-3:/data"]
    networks: { store: { ipv4_address: "${ONCEWARD_SUBNET:-172.29.77}.13" } }

  sentinel-1:
    <<: *sentinel
    volumes: ["./start-redis:/start-redis:ro", "sentinel-1:/data"]
    networks: { store: { ipv4_address: "${ONCEWARD_SUBNET:-172.29.77}.21" } }
  sentinel-2:
    <<: *sentinel
    volumes: ["./start-redis:/start-redis:ro", "sentinel-2:/data"]
    networks: { store: { ipv4_address: "${ONCEWARD_SUBNET:-172.29.77}.22" } }
  sentinel-3:
    <<: *sentinel
    volumes: ["./start-redis:/start-redis:ro", "sentinel-3:/data"]
    networks: { store: { ipv4_address: "${ONCEWARD_SUBNET:-172.29.77}.23" } }

networks:
  store:
    internal: true
    ipam:
      config:
        - subnet: ${ONCEWARD_SUBNET:-172.29.77}.0/24

volumes:
  secret:
  redis-1:
  redis-2:
  redis-3:
  sentinel-1:
  sentinel-2:
  sentinel-3:
