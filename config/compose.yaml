# Backscroll beside Hermes. docs/docker.md has the steps, which are run from this folder.
name: backscroll

x-backscroll: &backscroll
  build:
    context: ..
    dockerfile: config/Dockerfile
    args:
      OCR: ${OCR:-false}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-hermes: &hermes
  # The image of Hermes 0.19.0, the release that the tests run.
  image: nousresearch/hermes-agent:${HERMES_TAG:-v2026.7.20}
  command: [gateway, run]
  restart: unless-stopped

services:
  backscroll:
    <<: *backscroll
    restart: unless-stopped
    networks: [default, terminal]
    ports:
      - 127.0.0.1:8750:8750 # the console, for this machine alone
    volumes:
      # The folder, not the file: an editor replaces a file, and its mount would keep the old one.
      - ./site:/srv/backscroll
      # A named volume, as SQLite's log is unsafe on a folder that is shared into Docker's VM.
      - index:/srv/backscroll/data

  # With COMPOSE_PROFILES=postgres and a [postgres] table, `backscroll` is the first of two replicas.
  backscroll-2:
    <<: *backscroll
    profiles: [postgres]
    restart: unless-stopped
    networks: # Docker gives a bot the address of each replica that is running
      default: { aliases: [backscroll] }
      terminal: { aliases: [backscroll] }
    ports:
      - 127.0.0.1:8751:8750
    volumes:
      - ./site:/srv/backscroll
      # Only scratch space. It is shared so that, without the table, both still serve one index.
      - index:/srv/backscroll/data

  postgres:
    image: pgvector/pgvector:${PGVECTOR_TAG:-pg18}
    profiles: [postgres]
    restart: unless-stopped
    shm_size: 1gb # for building a vector index
    environment: # from config/.env
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
      BACKSCROLL_DATABASE_PASSWORD: ${BACKSCROLL_DATABASE_PASSWORD:-}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s
    volumes:
      - postgres:/var/lib/postgresql
      - ./postgres-init.sql:/docker-entrypoint-initdb.d/backscroll.sql:ro

  # `docker compose run --rm setup COMMAND`. Only this container sees both sides, and not for long.
  setup:
    <<: *backscroll
    profiles: [setup]
    command: [doctor, --home, /hermes]
    volumes:
      - ./site:/srv/backscroll
      - index:/srv/backscroll/data
      - ${HERMES_HOME:-~/.hermes}:/hermes
      - ${HERMES_TERMINAL_HOME:-~/.hermes-terminal}:/hermes-terminal

  # The bots without a terminal. Hermes sees neither the index nor Backscroll's secrets.
  hermes:
    <<: *hermes
    volumes:
      - ${HERMES_HOME:-~/.hermes}:/opt/data

  # A bot with a terminal can read whatever its container can, so it gets its own profile alone.
  hermes-dev:
    <<: *hermes
    profiles: [terminal]
    networks: [terminal]
    volumes:
      - ${HERMES_TERMINAL_HOME:-~/.hermes-terminal}/profiles/dev:/opt/data

networks:
  terminal:

volumes:
  index:
  postgres:
