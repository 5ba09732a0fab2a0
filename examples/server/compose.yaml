# A team server on this machine's 127.0.0.1:8470. Put a proxy that has TLS in front of it.
#   docker compose up -d --wait
#   docker compose exec server cachesvc token create NAME --role admin
name: cachesvc

services:
  server:
    build:
      context: ../..
      dockerfile: examples/server/Containerfile
    image: cachesvc-server
    ports: ["127.0.0.1:8470:8470"]
    volumes:
      - data:/var/lib/cachesvc
      - ./config.toml:/etc/cachesvc/config.toml:ro
    # Each build gets a container of its own inside this one. Docker's default profiles forbid the
    # namespaces and the fresh /proc that this takes. No capability is needed.
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
      - no-new-privileges
    cap_drop: [ALL]
    init: true
    restart: unless-stopped
    # Longer than `grace`, so that running builds can finish.
    stop_grace_period: 90s
    ulimits:
      nofile: 16384
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:8470/health")
      interval: 10s
      start_period: 30s

volumes:
  data:
