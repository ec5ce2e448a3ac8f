# From the repository's root:
#   docker build -f deploy/Dockerfile -t denoised .
#   docker build -f deploy/Dockerfile -t denoised:cuda --build-arg DEVICE=cuda .
FROM python:3.11-slim AS build
ARG DEVICE=cpu
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/denoised/bin:$PATH
WORKDIR /source
COPY constraints.txt .
# torch gets a layer of its own, as it is large and seldom changes. Its usual build brings CUDA.
RUN python -m venv /opt/denoised && case "$DEVICE" in \
        cpu) pip install -c constraints.txt --index-url https://download.pytorch.org/whl/cpu torch ;; \
        cuda) pip install -c constraints.txt torch ;; \
        *) echo "DEVICE must be cpu or cuda" >&2; exit 2 ;; \
    esac
COPY . .
RUN pip install -c constraints.txt '.[postgres,metrics,heic]'

FROM python:3.11-slim
COPY --from=build /opt/denoised /opt/denoised
RUN useradd --uid 1000 --create-home denoised && install -d -m 750 -o denoised -g denoised /data
ENV PATH=/opt/denoised/bin:$PATH DENOISED_HOME=/data NUMBA_CACHE_DIR=/tmp/numba
USER 1000:1000
WORKDIR /data
VOLUME /data
HEALTHCHECK --interval=60s --timeout=30s --start-period=60s CMD ["dctl", "status", "--check"]
ENTRYPOINT ["dctl"]
CMD ["up"]
