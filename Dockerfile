# One image for every service, on a CPU or an NVIDIA GPU: the wheels bring their own CUDA libraries.
#   docker build --tag labelsieve:0.1.0 .                     downloads models when it first runs
#   docker build --tag labelsieve:0.1.0 --target offline .    holds them
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/venv
WORKDIR /source
COPY constraints.txt pyproject.toml README.md ./
COPY protos protos
COPY core core
COPY services services
COPY trainer trainer
COPY client client
RUN /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt ".[s3,gcs]"

FROM python:3.11-slim-bookworm AS runtime
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home labelsieve \
    && install -d -o labelsieve -g labelsieve /opt/models
COPY --from=build /opt/venv /opt/venv
# In a Pod, /tmp is the only place outside the volumes that can be written.
ENV PATH=/opt/venv/bin:$PATH \
    HOME=/tmp \
    HF_HUB_DISABLE_PROGRESS_BARS=1
# GKE mounts the driver there without telling the loader. nvJPEG's hardware decoder loads
# libnvcuvid, which NVIDIA's container runtime mounts only for `video`.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
USER 10001:10001
WORKDIR /tmp
EXPOSE 50051
ENTRYPOINT ["labelsieve"]
CMD ["--help"]

FROM runtime AS offline
ARG MODEL=ViT-B-32-quickgelu:openai
ARG VERIFIER=siglip2,dinov2
ENV HF_HOME=/opt/models \
    LABELSIEVE_MODEL=$MODEL \
    LABELSIEVE_VERIFIER=$VERIFIER
RUN labelsieve fetch
ENV HF_HUB_OFFLINE=1

FROM runtime
