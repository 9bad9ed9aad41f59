# Two targets: `cpu`, for any x86-64 processor with AVX2, and `cuda`, for NVIDIA GPUs.
ARG BASE=debian:bookworm-slim
ARG CUDA_BUILD_BASE=nvidia/cuda:13.0.0-devel-ubuntu24.04
ARG CUDA_BASE=nvidia/cuda:13.0.0-cudnn-runtime-ubuntu24.04
ARG PORTABLE="-DGGML_NATIVE=OFF -DGGML_AVX=ON -DGGML_AVX2=ON -DGGML_FMA=ON -DGGML_F16C=ON"

FROM ${BASE} AS cpu-build
ARG PORTABLE
COPY scripts/image /image
COPY constraints.txt /src/
RUN /image/build-runtime "${PORTABLE}"
COPY . /src
RUN /image/build-appliance

FROM ${CUDA_BUILD_BASE} AS cuda-build
ARG PORTABLE
COPY scripts/image /image
COPY constraints.txt /src/
RUN /image/build-runtime "${PORTABLE} -DGGML_CUDA=ON"
COPY . /src
RUN /image/build-appliance

FROM ${CUDA_BASE} AS cuda
COPY scripts/image/prepare-final /tmp/
RUN /tmp/prepare-final
COPY --from=cuda-build /opt/appliance /opt/appliance
ENV PATH=/opt/appliance/bin:$PATH APPLIANCE_HOME=/data APPLIANCE_MODELS=/models APPLIANCE_DEVICE=cuda HOME=/tmp
USER 10001:10001
VOLUME ["/data", "/models"]
EXPOSE 7860
HEALTHCHECK --interval=30s --start-period=60s CMD ["python", "-m", "appliance.ui.healthcheck"]
ENTRYPOINT ["appliance"]
CMD ["serve", "--host", "0.0.0.0"]

FROM ${BASE} AS cpu
COPY scripts/image/prepare-final /tmp/
RUN /tmp/prepare-final
COPY --from=cpu-build /opt/appliance /opt/appliance
ENV PATH=/opt/appliance/bin:$PATH APPLIANCE_HOME=/data APPLIANCE_MODELS=/models HOME=/tmp
USER 10001:10001
VOLUME ["/data", "/models"]
EXPOSE 7860
HEALTHCHECK --interval=30s --start-period=60s CMD ["python", "-m", "appliance.ui.healthcheck"]
ENTRYPOINT ["appliance"]
CMD ["serve", "--host", "0.0.0.0"]
