# One image for the demo, a node on the embedded store, and a node on FoundationDB. It has no Kafka support.

FROM foundationdb/foundationdb:7.3.77 AS foundationdb

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev
COPY --from=foundationdb /usr/lib/libfdb_c.so /usr/lib/
WORKDIR /kupon
COPY . .
RUN cargo install --locked --path gateway --features fdb --root /usr/local

FROM debian:bookworm-slim
# Webhooks need the authorities' certificates.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 kupon && install -d -o kupon -m 700 /var/lib/kupon
COPY --from=foundationdb /usr/lib/libfdb_c.so /usr/lib/
COPY --from=build /usr/local/bin/kupon /usr/local/bin/
USER 10001
ENV KUPON_LISTEN=0.0.0.0:7340 KUPON_DATA=/var/lib/kupon
VOLUME /var/lib/kupon
EXPOSE 7340
ENTRYPOINT ["kupon"]
CMD ["serve"]
