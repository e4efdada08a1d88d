# Toolgate on PostgreSQL. Its secrets and the providers' keys go in .env beside this file: see docs/operations.md.
name: toolgate

services:
  gateway:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    env_file: .env
    environment:
      TOOLGATE_DATABASE_URL: postgres://toolgate:${POSTGRES_PASSWORD:?set it in .env, in hex}@database/toolgate
      TOOLGATE_SECRET_KEY: ${TOOLGATE_SECRET_KEY:?set it in .env to 32 bytes in hex}
      TOOLGATE_ADMIN_KEY: ${TOOLGATE_ADMIN_KEY:?set it in .env}
      TOOLGATE_CONFIG: /etc/toolgate/toolgate.toml
      TOOLGATE_LOG_FORMAT: json
    volumes:
      - ./toolgate.toml:/etc/toolgate/toolgate.toml:ro
    ports:
      - 127.0.0.1:4747:4747
    depends_on:
      database:
        condition: service_healthy
    # Requests under way get ten minutes to finish.
    stop_grace_period: 620s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: toolgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, toolgate]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
