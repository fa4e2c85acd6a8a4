# Wraps one static controller, or the companion. "make image" builds it; see docs/install.md.
FROM alpine:3 AS base

FROM scratch
# A provider needs these to reach its cloud.
COPY --from=base /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY controller /controller
USER 65532:65532
ENTRYPOINT ["/controller"]
