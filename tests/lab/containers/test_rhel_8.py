"""The manual's way to install on RHEL 8, with that system's compiler, headers and C library.

conda-forge has GCC 8.5, OpenSSL 1.1.1, and a sysroot with glibc 2.28 and Linux 4.18's headers.
"""

import errno
import json
import os
import platform
import re
import shutil
import subprocess
import sys

import pytest
from support import images, kernel, needs, servers
from support.native import ROOT

pytestmark = pytest.mark.lab("containers")
# The kernel cannot be had, but it has no io_uring, and a filter answers as it would.
OLD_KERNEL = {"preexec_fn": kernel.without_io_uring(errno.ENOSYS)}
MEASURE = """
import json, os, sys, iobench
options = json.loads(sys.argv[2])
run = iobench.get(sys.argv[1], objects=4, size="1MiB", verify=True, **options).runs[-1]
loaded = {line.split()[-1] for line in open("/proc/self/maps") if "libssl" in line}
print(json.dumps([os.confstr("CS_GNU_LIBC_VERSION"), run.engine, run.bytes, sorted(loaded)]))
"""


@pytest.fixture(scope="module")
def system():
    needs.require(platform.machine() == "x86_64", "an x86-64 machine")
    packages = ("gcc_impl_linux-64=8.5", "sysroot_linux-64=2.28", "openssl=1.1.1")
    return images.conda_environment("rhel-8", *packages)


@pytest.fixture(scope="module")
def home(system, tmp_path_factory):
    """A home folder with iobench's source, and a gcc for which OpenSSL 1.1.1 is the system's."""
    home = tmp_path_factory.mktemp("home")
    made = shutil.ignore_patterns(".*", "build", "*.so", "*.egg-info", "tests")
    shutil.copytree(ROOT, home / "source", ignore=made)
    (home / "bin").mkdir()
    (home / "bin/gcc").write_text(
        f'#!/bin/sh\nexec {system}/bin/x86_64-conda-linux-gnu-gcc "$@" '
        f"-idirafter {system}/include -L{system}/lib\n"
    )
    (home / "bin/gcc").chmod(0o755)
    return home


def in_source(home, *words):
    environment = os.environ | {"PATH": f"{home}/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
    return subprocess.run(
        words, cwd=home / "source", env=environment, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def installed(home):
    page = (ROOT / "docs/containers.md").read_text()
    commands = re.search(r"(?s)```sh\n(micromamba create.*?)```", page)[1]
    done = in_source(home, "sh", "-ec", commands.replace("~", str(home)))
    assert done.returncode == 0, done.stdout + done.stderr
    return home / "iobench-env"


def test_the_build_on_openssl_1_1_1_stops_and_gives_the_remedy(home):
    done = in_source(home, "env", "CC=gcc", sys.executable, "setup.py", "build_ext")
    assert done.returncode and "micromamba create" in done.stderr, done.stderr


@pytest.mark.parametrize("store", ["files", "s3-over-tls"])
def test_the_remedy_builds_with_gcc_8_and_measures_on_glibc_2_28(
    system, installed, target, tmp_path, stack, store
):
    (engine,) = installed.glob("lib/python3.12/site-packages/iobench/engine/*.so")
    assert re.search(rb"GCC: \(.*?\) 8\.5", engine.read_bytes())
    options = {}
    if store != "files":
        server = stack.enter_context(servers.minio(tmp_path, tls=True))
        target, options = f"s3://{server.new_bucket()}", server.options
    libraries = system / "x86_64-conda-linux-gnu/sysroot/lib64"
    python = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    python += [installed / "bin/python", "-I"]
    words = [*python, "-c", MEASURE, target, json.dumps(options | {"output": str(tmp_path / "r")})]
    done = subprocess.run(words, capture_output=True, text=True, **OLD_KERNEL)
    assert done.returncode == 0, done.stderr
    expected = ["glibc 2.28", "aio", 4 << 20, [f"{installed}/lib/libssl.so.3"]]
    assert json.loads(done.stdout) == expected
