FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
ARG PROFILE=release
# The dependencies are compiled for an empty crate first, so that a change to the source reuses their layer.
# That crate is then cleaned away, or Cargo would take it for newer than the source.
COPY Cargo.toml Cargo.lock ./
RUN mkdir src && touch src/lib.rs
RUN cargo build --profile $PROFILE --locked && cargo clean --profile $PROFILE --locked --package onceward
COPY . .
RUN cargo build --profile $PROFILE --locked && mv target/$PROFILE/onceward .

FROM debian:bookworm-slim
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin onceward \
    && install -d -o onceward -g onceward -m 700 /var/lib/onceward
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/onceward /usr/local/bin/
# Two containers with a file each would not share keys, so the store must be chosen.
ENV ONCEWARD_NO_DEFAULT_STORE=1 \
    ONCEWARD_LISTEN=0.0.0.0:8080
# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/onceward
EXPOSE 8080
HEALTHCHECK --interval=5s --timeout=5s --start-period=10s CMD ["onceward", "health"]
ENTRYPOINT ["onceward"]
CMD ["serve"]
