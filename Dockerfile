# With glibc, as the tests and benchmarks are built. Name another image where this one cannot be pulled.
ARG BUILDER=rust:1.95-slim-bookworm
FROM $BUILDER AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --bin orderly && install -D target/release/orderly /image/usr/local/bin/orderly
# The libraries that it loads, and public roots for external owners reached over HTTPS.
RUN cp --parents --dereference /etc/ssl/certs/ca-certificates.crt \
    $(ldd /image/usr/local/bin/orderly | grep -o '/[^ ]*') /image

FROM scratch
LABEL org.opencontainers.image.title="Orderly" \
      org.opencontainers.image.description="A Kubernetes admission webhook that makes deletion finish the job" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image /
COPY LICENSE /LICENSE
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/usr/local/bin/orderly"]
CMD ["serve"]
