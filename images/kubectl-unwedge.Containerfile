# The webhook and the controller. images/build supplies the context, with the static binary and the public CAs.
FROM scratch
LABEL org.opencontainers.image.title="kubectl-unwedge" \
      org.opencontainers.image.description="Puts unwedge in front of a cluster's pods, and records why they died" \
      org.opencontainers.image.licenses="Apache-2.0 OR MIT"
COPY --chmod=755 root /
USER 65532
ENTRYPOINT ["/kubectl-unwedge"]
