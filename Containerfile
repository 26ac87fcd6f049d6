# iobench with MPICH and ssh, for an ordinary user. docs/containers.md describes it.

# Debian 12, or an image made from it.
ARG BASE=debian:bookworm-slim

FROM $BASE AS wheel
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates gcc libc6-dev libssl-dev python3-dev python3-pip
COPY pyproject.toml setup.py README.md /source/
COPY csrc /source/csrc
COPY iobench /source/iobench
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM $BASE
# Every copy of the image would share the host keys that the ssh server's package makes.
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates libnss-wrapper openssh-client openssh-server procps python3-venv \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && python3 -m venv /opt/iobench \
    && useradd --uid 1000 --create-home iobench \
    && chmod 755 /home/iobench \
    && install --directory --mode 1777 /work
COPY --from=wheel /wheel /wheel
# 12 or 13 adds CuPy and cuFile for that version of CUDA. The driver comes from the host.
# These are pyproject.toml's extras, less 2 GiB of CUDA's libraries for arithmetic.
ARG CUDA=
RUN case "$CUDA" in \
        "") gpu= ;; \
        12) gpu="cupy-cuda12x>=14 nvidia-cufile-cu12 cuda-toolkit[cudart,nvrtc]==12.*" ;; \
        13) gpu="cupy-cuda13x>=14 nvidia-cufile<1.21 cuda-toolkit[cudart,nvrtc]==13.*" ;; \
        *) echo "error: CUDA must be 12 or 13, or left out"; exit 1 ;; \
    esac \
    && /opt/iobench/bin/pip install --no-cache-dir "$(ls /wheel/*)[mpi]" mpich $gpu
COPY deploy/image/ssh_config deploy/image/sshd_config /etc/iobench/
COPY deploy/image/iobench-* /usr/local/bin/
# Some clusters mount the NVIDIA driver's libraries in /usr/local/nvidia, and do not register them.
ENV PATH=/opt/iobench/bin:/usr/local/bin:/usr/bin:/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    HYDRA_LAUNCHER=ssh \
    HYDRA_LAUNCHER_EXEC=/usr/local/bin/iobench-ssh
# A number, since Kubernetes cannot tell from a name that the user is not root.
USER 1000:1000
WORKDIR /work
ENTRYPOINT ["iobench"]
CMD ["--help"]
