# From the repository's root: docker build -f deploy/Dockerfile -t toolgate .
FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p toolgate

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin toolgate \
    && install -d -o toolgate -m 0700 /var/lib/toolgate
COPY --from=build /src/target/release/toolgate /usr/local/bin/toolgate
USER 10001
ENV TOOLGATE_LISTEN=0.0.0.0:4747 TOOLGATE_DATA_DIR=/var/lib/toolgate
VOLUME /var/lib/toolgate
EXPOSE 4747
HEALTHCHECK --interval=10s --timeout=3s CMD ["curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:4747/readyz"]
ENTRYPOINT ["toolgate"]
CMD ["serve"]
