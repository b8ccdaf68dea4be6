# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t stillyou .
#   docker build -f docker/Dockerfile --target gpu -t stillyou:gpu .

FROM python:3.11-slim-bookworm AS base
RUN useradd --uid 10001 --create-home stillyou \
    && install -d -o stillyou -m 700 /data /cache /backups
ENV STILLYOU_HOME=/data \
    STILLYOU_CACHE=/cache \
    STILLYOU_HEARTBEAT=/tmp/heartbeat \
    NUMBA_CACHE_DIR=/cache/kernels \
    PIP_NO_CACHE_DIR=1
VOLUME ["/data", "/cache"]
# Healthy while `watch` has analysed a frame of some camera in the last minute.
HEALTHCHECK --interval=15s --start-period=10m CMD test -n "$(find "$STILLYOU_HEARTBEAT" -mmin -1)"
ENTRYPOINT ["stillyou"]
CMD ["watch", "--config", "/etc/stillyou/site.toml"]

FROM base AS gpu
# CUDA and TensorRT come as wheels. The container toolkit adds the driver; "video" is NVDEC.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
RUN --mount=target=/source,rw pip install -c /source/constraints.txt "/source[gpu]"
USER 10001

FROM base AS cpu
RUN --mount=target=/source,rw pip install -c /source/constraints.txt /source
USER 10001
