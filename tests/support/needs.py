"""What some tests need beyond the README's list, and how to get it.

A test calls `require`. Run as a program on pytest's JUnit files, this prints the closing line of
`make test`.
"""

import shutil
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest

ROOT_USER = "root (sudo make test)"
NAMESPACES = "user namespaces or root (sudo make test)"
FUSE = "access to /dev/fuse (modprobe fuse, or sudo make test)"
IO_URING = "io_uring (iobench doctor says what blocks it)"
S3_SERVERS = "MinIO, SeaweedFS and Garage (put micromamba on the PATH)"
HAPROXY = "HAProxy (sudo .ci/install haproxy)"
CEPH = "Ceph (sudo .ci/install ceph-mon ceph-osd radosgw)"
MICROMAMBA = "conda-forge's packages (put micromamba on the PATH)"
DEBIAN_AMD64 = "Debian on x86-64, of which the virtual machine is made"
DEBIAN_PYTHON = "Debian's version of Python (apt install python3-venv, and PYTHON=/usr/bin/python3)"
CLANG = "clang's sanitizers and fuzzer (apt install clang libclang-rt-dev)"
THREAD_SANITIZER = "GCC's ThreadSanitizer (apt install gcc, and no seccomp filter on setarch)"
OPEN_MPI = "Open MPI (apt install openmpi-bin)"
OPEN_MPI_5 = "Open MPI 5 (make build/open-mpi-5)"
SLURM = "Slurm (sudo .ci/install munge slurmctld slurmd slurm-client libpmix-dev)"
PYTORCH = "PyTorch (.venv/bin/pip install -e '.[test-torch]')"
GPU = "an NVIDIA GPU and CuPy (make gpu-check on a GPU node)"
CUDA_HEADERS = "cuda.h and cufile.h (the CUDA toolkit)"


def require(present, need):
    """Skip the test unless `present`. `need` names what is missing, and then how to get it."""
    __tracebackhide__ = True  # so that pytest gives the caller's line
    if not present:
        pytest.skip(f"needs {need}")


def require_programs(*programs, package):
    """Skip the test unless these programs, all from one Debian package, are on the PATH."""
    __tracebackhide__ = True
    require(all(map(shutil.which, programs)), f"{' and '.join(programs)} (apt install {package})")


def closing_line(junit_files):
    counts = Counter(
        skipped.get("message").removeprefix("needs ")
        for path in junit_files
        for skipped in ElementTree.parse(path).iterfind(".//skipped[@type='pytest.skip']")
    )
    if not counts:
        return "No test was skipped."
    needs = "; ".join(f"{count} for {need}" for need, count in counts.most_common())
    return f"Tests skipped for what this machine lacks: {needs}."


if __name__ == "__main__":
    print(closing_line(sys.argv[1:]))
