"""A guest under QEMU's emulation, with two NUMA nodes of one CPU each, and no network card.

| In the guest | What it is |
|---|---|
| /mnt/ext4, /mnt/xfs-4kn, /mnt/multipath | Filesystems on whole NVMe drives |
| /mnt/partition, /mnt/raid0, /mnt/raid1, /mnt/lvm | On partitions of /dev/lab/left and right |
| /mnt/nfs | NFS 4.2, which the guest serves to itself from /mnt/export |
| /dev/lab/raw, raw-4kn, raw-multipath | Drives full of random bytes, with no filesystem |
| /dev/lab/blank | A drive that was never written |
| /dev/lab/left5, right1, right5 | Spare partitions |
"""

import compileall
import contextlib
import io
import json
import random
import shlex
import socket
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from support import needs
from support.cli import Finished, wait_until
from support.vm.image import REPOSITORY, image

_HERE = Path(__file__).parent
# The command leaves its charts empty, since drawing them takes minutes under emulation.
_PROGRAM = """#!/opt/venv/bin/python
import sys, types
sys.modules["iobench.reporting.charts.drawing"] = types.SimpleNamespace(svg=lambda chart: "<svg/>")
from iobench.__main__ import main
main()
"""


@dataclass(frozen=True)
class Drive:
    mebibytes: int = 1024
    sector_bytes: int = 512
    numa_nodes: tuple[int, ...] = (0,)  # of its controllers
    filled: bool = False


DRIVES = {
    "plain": Drive(),
    "4kn": Drive(sector_bytes=4096, numa_nodes=(1,)),
    "multipath": Drive(numa_nodes=(0, 1)),
    "left": Drive(2048),
    "right": Drive(2048, numa_nodes=(1,)),
    "export": Drive(),
    "raw": Drive(256, filled=True),
    "raw-4kn": Drive(256, sector_bytes=4096, numa_nodes=(1,), filled=True),
    "raw-multipath": Drive(256, numa_nodes=(0, 1), filled=True),
    "blank": Drive(256),
}


class Guest:
    def __init__(self, folder):
        self.folder = folder
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(folder / "port"))
        self._replies = self._socket.makefile("rb")

    def close(self):
        self._replies.close()
        self._socket.close()

    def _call(self, script, status, seconds):
        self._socket.settimeout(seconds + 200)  # the first call also waits for the kernel to start
        self._socket.sendall(json.dumps([script, seconds]).encode() + b"\n")
        reply = self._replies.readline()
        assert reply, f"the guest has stopped: {(self.folder / 'console').read_text()[-3000:]}"
        actual, out, err = json.loads(reply)
        assert actual is not None, f"still running after {seconds} s: {out}{err}"
        assert "Traceback" not in err, err
        assert status in (actual, None), f"exit status {actual}: {out}{err}"
        return actual, out, err

    def shell(self, script, status=0, seconds=300):
        """Run a script with `bash -e` as root, and return what it prints. `&` outlives the call."""
        return self._call(script, status, seconds)[1]

    def calls(self, *calls, seconds=500):
        """Make calls such as ("get", [target], options) in one Python, which is slow to start.

        Return the result of each as a dict, or its error as text.
        """
        script = f"python /lab/calls.py {shlex.quote(json.dumps(calls))}"
        return json.loads(self.shell(script, seconds=seconds))

    def iobench(self, *words, status=0, seconds=300, prefix=""):
        """Run iobench in a new folder, after the words of `prefix`. `status=None` allows any."""
        command = f"{prefix} iobench {shlex.join(map(str, words))}"
        script = f"rm -rf /root/run; mkdir /root/run; cd /root/run; {command}"
        outcome = self._call(script, status, seconds)
        result = self.shell("cat /root/run/reports/*/result.json 2>/dev/null", status=None)
        return FinishedInGuest(*outcome, folder=None, result_text=result)


@dataclass
class FinishedInGuest(Finished):
    result_text: str

    @property
    def result(self):
        return json.loads(self.result_text)


def _pack_tree(path):
    """Write what the guest unpacks as it starts: the agent, and this tree's iobench."""
    compileall.compile_dir(REPOSITORY / "iobench", quiet=1)
    texts = {"opt/venv/pyvenv.cfg": "home = /usr/bin\n", "opt/venv/bin/iobench": _PROGRAM}
    python = tarfile.TarInfo("opt/venv/bin/python")
    python.type, python.linkname = tarfile.SYMTYPE, "/usr/bin/python3"
    packages = "opt/venv/lib/python{}.{}/site-packages".format(*sys.version_info)
    with tarfile.open(path, "w") as tar:
        tar.add(REPOSITORY / "iobench", f"{packages}/iobench")
        tar.add(_HERE, "lab")
        tar.add(_HERE.parent, f"{packages}/support")
        tar.addfile(python)
        for name, text in texts.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            tar.addfile(member, io.BytesIO(text.encode()))


def _numa_options():
    for node in (0, 1):
        yield f"-object memory-backend-ram,id=memory{node},size=1536M"
        yield f"-numa node,nodeid={node},cpus={node},memdev=memory{node}"
        yield f"-device pxb-pcie,id=bus{node},bus_nr={64 + 64 * node},numa_node={node},bus=pcie.0"


def _drive_options(folder):
    """Make each drive's file, and yield the options that attach it."""
    port = 0
    for name, drive in DRIVES.items():
        with open(folder / f"{name}.img", "wb") as file:
            file.truncate(drive.mebibytes << 20)
            generator = random.Random(name)
            for _ in range(drive.mebibytes if drive.filled else 0):
                file.write(generator.randbytes(1 << 20))
        yield f"-drive id=file-{name},file={name}.img,format=raw,if=none,cache=unsafe"
        subsystem = ""
        if len(drive.numa_nodes) > 1:
            yield f"-device nvme-subsys,id=subsystem-{name},nqn={name}"
            subsystem = f",subsys=subsystem-{name}"
        for node in drive.numa_nodes:
            port += 1
            yield f"-device pcie-root-port,id=port{port},bus=bus{node},chassis={port},io-reserve=0"
            yield f"-device nvme,id=nvme{port},bus=port{port},serial={name}{subsystem}"
        sizes = f"logical_block_size={drive.sector_bytes},physical_block_size={drive.sector_bytes}"
        yield f"-device nvme-ns,bus=nvme{port},drive=file-{name},nsid=1,{sizes}"


@contextlib.contextmanager
def booted(folder):
    """Start a guest whose drives are files in `folder`. Nothing that it writes is kept."""
    needs.require_programs("qemu-system-x86_64", package="qemu-system-x86")
    for file in image().iterdir():
        (folder / file.name).symlink_to(file.resolve())
    _pack_tree(folder / "tree.tar")
    options = [
        "-nodefaults -display none -no-reboot -serial file:console",
        "-machine q35 -accel tcg -cpu Westmere -smp 2,sockets=2 -m 3G",
        "-kernel vmlinuz -initrd initrd.img",
        "-drive id=root,file=root.img,format=raw,if=none,snapshot=on",
        "-drive id=tree,file=tree.tar,format=raw,if=none,readonly=on",
        "-device virtio-blk-pci,drive=root -device virtio-blk-pci,drive=tree",
        "-chardev socket,id=port,path=port,server=on,wait=off",
        "-device virtio-serial-pci -device virtserialport,chardev=port",
        *_numa_options(),
        *_drive_options(folder),
    ]
    kernel = "root=/dev/vda rw init=/init console=ttyS0 quiet panic=-1 mitigations=off"
    command = ["qemu-system-x86_64", *" ".join(options).split(), "-append", kernel]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL) as qemu:
        try:
            wait_until(lambda: (folder / "port").exists() or qemu.poll() is not None)
            with contextlib.closing(Guest(folder)) as guest:
                guest.shell(f"bash -e /lab/storage.sh {' '.join(DRIVES)}", seconds=500)
                yield guest
        finally:
            qemu.kill()
