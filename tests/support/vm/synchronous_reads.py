"""Runs in the guest. Prints how many reads reach a synchronous FUSE filesystem at once."""

import os
import subprocess
import sys
import threading
import types
from pathlib import Path

if __name__ == "__main__":
    sys.modules["pytest"] = types.ModuleType("pytest")  # which the guest lacks, and only skips need
    from support import kernel
    from support.scripted_fs import scripted_fs

    kernel.enter_mount_namespace()
    with scripted_fs(Path(f"/run/scripted-{os.getpid()}"), synchronous=True) as fs:
        fs.add_file("0", os.urandom(8 << 16))
        all_there = threading.Barrier(8, timeout=20)
        fs.on_objects("read", lambda _: all_there.wait())
        options = ("--request-size=64K", "--concurrency=8", "--threads=1", "--engine=io_uring")
        subprocess.run(["iobench", "get", fs.path / "0", *options], cwd="/run", stdout=sys.stderr)
        print(fs.peak["read"])
