"""The Containerfile's image and conda-forge's programs, which the lab keeps under build/."""

import contextlib
import hashlib
import shutil
import tempfile
from pathlib import Path

from support import kernel, needs
from support.native import ROOT
from support.servers import output_of

KEPT = ROOT / "build" / "lab" / "containers"
LOCAL_AUTHORITIES = "/usr/local/share/ca-certificates"
BUILD_SECONDS = 1800


def _kept(name, recipe):
    """Return a path that is this recipe's alone, so that a changed recipe is made afresh."""
    KEPT.mkdir(parents=True, exist_ok=True)
    return KEPT / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"


def conda_environment(name, *packages):
    folder = _kept(name, packages)
    if not (folder / "complete").exists():
        needs.require(shutil.which("micromamba"), needs.MICROMAMBA)
        shutil.rmtree(folder, ignore_errors=True)
        words = ["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
        output_of(KEPT, "micromamba", *words, "--prefix", folder, *packages, seconds=BUILD_SECONDS)
        (folder / "complete").touch()
    return folder


def debian_archive(suite="bookworm"):
    """Return a tar file of a minimal Debian."""
    words = ["mmdebstrap", "--quiet", "--variant=minbase", "--format=tar"]
    if any(Path(LOCAL_AUTHORITIES).glob("*.crt")):  # this machine may reach PyPI through a proxy
        words += [
            "--include=ca-certificates",
            f"--customize-hook=sync-in {LOCAL_AUTHORITIES} {LOCAL_AUTHORITIES}",
            '--customize-hook=chroot "$1" update-ca-certificates',
        ]
    archive = _kept(suite, words).with_suffix(".tar")
    if not archive.exists():
        needs.require_programs("mmdebstrap", package="mmdebstrap")
        unfinished = archive.with_suffix(".part")
        output_of(KEPT, *words, suite, unfinished, seconds=BUILD_SECONDS)
        unfinished.rename(archive)
    return archive


class Buildah:
    """buildah, with storage of its own, whose mounts only this process sees.

    It isolates with chroot, which makes no cgroup and no network on the machine.
    """

    def __init__(self, state):
        self.command = ["buildah", f"--root={KEPT}/storage", f"--runroot={state}"]
        self.command += ["--storage-driver=overlay"]
        # buildah would otherwise raise its limits, which not every root may do.
        self.limits = ["--ulimit=nofile=1024:4096", "--ulimit=nproc=4096:4096"]
        self.containers = []

    def __call__(self, *words):
        return output_of(ROOT, *self.command, *words, seconds=BUILD_SECONDS).strip()

    def base(self):
        archive = debian_archive()
        if archive.stem not in self("images"):
            container = self("from", "scratch")
            self("add", container, archive, "/")
            self("commit", "--rm", container, archive.stem)
        return archive.stem

    def build(self, name, *options):
        words = ["build", "--layers", "--pull-never", "--isolation=chroot", *self.limits]
        words += [f"--build-arg=BASE={self.base()}"]
        self(*words, "--target=wheel", "--tag=wheel", ".")  # so that pruning keeps this stage
        self(*words, *options, f"--tag={name}", ".")
        return name

    def container(self, image, *options):
        name = self("from", "--pull-never", "--isolation=chroot", *self.limits, *options, image)
        self.containers.append(name)
        return name

    def remove_containers(self, keep=0):
        while len(self.containers) > keep:
            self("rm", self.containers.pop())


@contextlib.contextmanager
def buildah():
    has_every_user = Path("/proc/self/uid_map").read_text().split()[2] != "1"
    needs.require(kernel.has_own_mounts and has_every_user, needs.ROOT_USER)
    needs.require_programs("buildah", package="buildah")
    KEPT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as state:
        tool = Buildah(state)
        try:
            yield tool
        finally:
            tool.remove_containers()
            tool("rmi", "--prune")
