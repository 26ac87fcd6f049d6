"""Builds the guest's kernel and root filesystem, from the packages of this machine's Debian."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from support import needs

REPOSITORY = Path(__file__).parents[3]
_DEBIAN_PACKAGES = (
    *("linux-image-amd64", "initramfs-tools", "busybox", "kmod", "python3", "procps", "iproute2"),
    *("nvme-cli", "fdisk", "mdadm", "lvm2", "cryptsetup-bin", "numactl", "strace"),
    *("e2fsprogs", "xfsprogs", "btrfs-progs", "nfs-kernel-server", "mount"),
)
_INITRAMFS = (
    'mkdir -p "$1/etc/initramfs-tools/conf.d" && cd "$1/etc/initramfs-tools" && '
    "printf '%s\\n' MODULES=list RESUME=none >conf.d/lab && "
    "printf '%s\\n' virtio_pci virtio_blk virtio_console ext4 >modules"
)
# The image holds only what seldom changes. All else comes from a tar file on the second disk.
_INIT = """#!/bin/sh
export PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 HOME=/root
tar -xf /dev/vdb -C / && exec python3 /lab/agent.py
"""


def _python_packages():
    needed = [line for line in metadata.requires("iobench") if ";" not in line]
    return [*sorted(needed), "mpi4py", "mpich"]


def _apt_settings():
    """Return how this machine's apt reaches its packages, which mmdebstrap would not know."""
    keys = ("Acquire::http", "Acquire::Check-Date", "Acquire::Check-Valid-Until")
    dump = subprocess.check_output(["apt-config", "dump", "--no-empty", *keys], text=True)
    return [f"--aptopt={line}" for line in dump.splitlines()]


def _run(*words):
    subprocess.run(list(map(str, words)), check=True)


def _build(folder, release):
    root = folder / "root"
    _run(
        *("unshare", "--mount", "mmdebstrap", "--quiet", "--mode=root", "--variant=essential"),
        *(f"--include={','.join(_DEBIAN_PACKAGES)}", f"--setup-hook={_INITRAMFS}"),
        *("--dpkgopt=force-unsafe-io", "--dpkgopt=force-confold", *_apt_settings()),
        *(release, root),
    )
    pip = (sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    _run(*pip, "--ignore-installed", f"--prefix={root}/opt/venv", *_python_packages())
    (root / "init").write_text(_INIT)
    (root / "init").chmod(0o755)
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(next(root.glob(f"boot/{name}-*")), folder / name)
    _run("mkfs.ext4", "-q", "-d", root, folder / "root.img", "3G")
    shutil.rmtree(root)


def image():
    """Return the folder of the image, which is built first unless this recipe has been built."""
    system = platform.freedesktop_os_release()
    needs.require(system["ID"] == "debian" and platform.machine() == "x86_64", needs.DEBIAN_AMD64)
    # The guest runs the engine and the wheels of this Python with Debian's own.
    debians = Path("/usr/bin/python{}.{}".format(*sys.version_info))
    needs.require(debians.exists(), needs.DEBIAN_PYTHON)
    release = system["VERSION_CODENAME"]
    recipe = repr((release, _DEBIAN_PACKAGES, _INITRAMFS, _INIT, _python_packages()))
    cache = REPOSITORY / "build/vm"
    built = cache / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    if built.exists():
        return built
    needs.require(os.geteuid() == 0, needs.ROOT_USER)
    needs.require_programs("mmdebstrap", package="mmdebstrap")
    needs.require_programs("mkfs.ext4", package="e2fsprogs")
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock, tempfile.TemporaryDirectory(dir=cache) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            os.chmod(scratch, 0o755)  # apt downloads as a user of its own
            (folder := Path(scratch, "image")).mkdir()
            _build(folder, release)
            folder.rename(built)
    return built
