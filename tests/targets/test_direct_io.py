"""Storage whose direct I/O has rules of its own. Lustre and BeeGFS are scripted doubles."""

import errno
import os
import subprocess
import threading

import pytest
from support import kernel, needs
from support.disguise import run_as_on
from support.scripted_fs import scripted_fs

import iobench

LARGE_PAGE = 65536
SECTORS = {"request_size": 512, "concurrency": 2}


@pytest.fixture
def on_4kn(stack, disk, mount):
    """A filesystem on a drive with sectors of 4 KiB."""
    (image := disk / "image").touch()
    os.truncate(image, 16 << 20)
    device = stack.enter_context(kernel.loop_device(image))
    needs.require_programs("mkfs.ext4", package="e2fsprogs")
    subprocess.run(["losetup", "--sector-size=4096", device], check=True)
    subprocess.run(["mkfs.ext4", "-q", "-b4096", device], check=True, capture_output=True)
    return mount("ext4", source=device)


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_dry_run_refuses_the_requests_that_the_run_does(on_4kn, target, fs, cli, dry_run):
    options = {"objects": 2, "size": "8KiB", "dry_run": dry_run, **SECTORS}
    (target / "file").write_bytes(os.urandom(8192))
    for attempt in (
        lambda: iobench.get(on_4kn, **options),
        lambda: iobench.put(target, on_4kn, **options),
        lambda: iobench.stage(target, on_4kn / "copy", dry_run=dry_run, **SECTORS),
    ):
        with pytest.raises(iobench.IobenchError, match="512 bytes: they must be a multiple of 4,0"):
            attempt()
    assert os.listdir(on_4kn) == ["lost+found"]
    # As on NFS, no file without a name can be made here, and no alignment is stated.
    words = ("--objects=2", "--size=8K", "--request-size=512", *["--dry-run"] * dry_run)
    assert "a multiple of 4,096" in cli("get", fs.path, *words, status=2).err


def refuse_parts_of_pages(call):
    if call.name in ("read", "write") and call.offset % LARGE_PAGE:
        raise OSError(errno.EINVAL, "")
    if call.name == "write" and call.on_object and call.size % LARGE_PAGE:
        raise OSError(errno.EINVAL, "")


def test_lustre_with_large_pages_gets_whole_pages_or_the_cause_is_named(cli, fs):
    def get(*words, status=0):
        words = ("get", fs.path, "--objects=2", "--size=200000", "--verify", *words)
        return run_as_on("lustre", cli, *words, page_bytes=LARGE_PAGE, status=status)

    assert get("--request-size=4K").run["bytes"] == 400_000  # newer versions take any offset
    fs.script = refuse_parts_of_pages
    assert get("--request-size=64K").run["bytes"] == 400_000
    refusal = get("--request-size=4K", status=2).err
    assert "65,536, this machine's page size" in refusal and "--request-size 64KiB" in refusal
    assert not fs.nodes[1].children


def test_beegfs_gets_the_whole_depth_on_one_file(cli, stack, disk):
    kernel.require_engine(engine := "io_uring")  # AIO gives all remote requests a thread anyway
    fs = stack.enter_context(scripted_fs(disk / "beegfs", synchronous=True))
    all_there = threading.Barrier(8, timeout=5)
    fs.script = lambda call: call.on_object and call.name in ("read", "write") and all_there.wait()
    words = ("--objects=1", "--size=512K", "--request-size=64K", "--concurrency=8", "--threads=1")
    run_as_on("beegfs", cli, "put", fs.path, *words, "--dataset=kept", "--engine", engine)
    run_as_on("beegfs", cli, "get", fs.path, *words, "--dataset=kept", "--engine", engine)
    assert fs.peak["write"] == fs.peak["read"] == 8
