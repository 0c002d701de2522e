# CREDENTIALS=$PWD/lab/server docker compose -f deploy/container/compose.yaml up -d
name: farcall
services:
  server:
    image: farcall
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    # The server's own limits follow these two.
    mem_limit: 4g
    pids_limit: 4096
    ports: ["9470:9470"]
    volumes:
      - type: bind
        source: ${CREDENTIALS:?give the server's folder from farcall keygen, owned by user 9470}
        target: /etc/farcall/credentials
        read_only: true
      - cache:/var/cache/farcall
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    # The server drains for 25 s.
    stop_grace_period: 30s
    restart: unless-stopped
volumes:
  cache:
