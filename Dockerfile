FROM rust:1.95-alpine AS build
RUN apk add --no-cache ca-certificates musl-dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --bin orderly && cp target/release/orderly /orderly

# The binary is static, so the image needs no libc and has no shell.
FROM scratch
LABEL org.opencontainers.image.title="Orderly" \
      org.opencontainers.image.description="A Kubernetes admission webhook that makes deletion finish the job" \
      org.opencontainers.image.licenses="Apache-2.0"
# Public roots, for external owners reached over HTTPS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /orderly /usr/local/bin/orderly
COPY LICENSE /LICENSE
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/usr/local/bin/orderly"]
CMD ["serve"]
