"""Client hosts for tests: namespaces on this machine, on links of a known speed.

The calling thread, and whatever it starts, is on the hub for as long as they exist. They have no
names on the machine, and no way out of it.
"""

import contextlib
import os
import secrets
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from support import kernel, needs
from support.cli import wait_until

CLONE_NEWNET = 0x40000000
HUB = "198.18.0.1"
TCP_PAYLOAD_SHARE = 1448 / 1514
MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))
OPEN_MPI = {
    "IOBENCH_MPIEXEC": "/usr/bin/mpiexec.openmpi",
    "MPI4PY_LIBMPI": "libmpi.so.40",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}

# In place of ssh. What mpiexec asks for is a line for the remote shell.
_REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
process=$(cat "$(dirname "$0")/$1") || exit 255
shift
exec nsenter --target "$process" --net --uts --mount sh -c "$*"
"""


def _run(line, *before):
    subprocess.run([*before, *line.split()], check=True)


class Hosts:
    def __init__(self, folder, stack):
        self.folder, self._stack, self._processes = folder, stack, []
        self.addresses, self.names = [], []
        shell = folder / "remote-shell"
        shell.write_text(_REMOTE_SHELL)
        shell.chmod(0o755)
        self.environment = {
            "HYDRA_LAUNCHER": "ssh",
            "HYDRA_LAUNCHER_EXEC": str(shell),
            "HYDRA_IFACE": "hub",
            "MPIR_CVAR_NOLOCAL": "1",  # over the links, and not through shared memory
            "MPIR_CVAR_CH4_NETMOD": "ofi",
            "FI_PROVIDER": "tcp",
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_plm_rsh_agent": str(shell),
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        }

    def __str__(self):
        return ",".join(self.addresses)

    def add(self):
        index = len(self.addresses)
        address, name = f"198.18.0.{index + 2}", f"client{index}"
        words = ["unshare", "--net", "--uts", "--mount", "sh", "-c", f"hostname {name}; echo; cat"]
        process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._stack.enter_context(process).stdout.readline()
        self._processes.append(process)
        self.addresses.append(address)
        self.names.append(name)
        (self.folder / address).write_text(str(process.pid))
        _run(f"ip link add to{index} up master hub type veth peer name eth0 netns {process.pid}")
        for line in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            self.run_on(index, f"ip {line}")

    def enter(self, index):
        """The words that put the command which follows them on this host."""
        return ["nsenter", f"--target={self._processes[index].pid}", "--net", "--uts", "--mount"]

    def run_on(self, index, line):
        _run(line, *self.enter(index))

    def limit(self, link, megabits):
        """What a host receives, by its index, or the "hub" sends. Returns it as TCP payload."""
        device = link if link == "hub" else f"to{link}"
        _run(f"tc qdisc replace dev {device} root tbf rate {megabits}mbit burst 128k limit 4m")
        return megabits * 1e6 / 8 * TCP_PAYLOAD_SHARE

    def lift_hub_limit(self):
        _run("tc qdisc replace dev hub root noqueue")

    def unplug(self, index):
        _run(f"ip link set to{index} down")


@contextlib.contextmanager
def hosts_on_a_hub(folder, count):
    folder.mkdir()
    with contextlib.ExitStack() as stack:
        outside = stack.enter_context(open("/proc/thread-self/ns/net"))
        # The root of a user namespace could leave the machine's network, but never come back.
        can_return = kernel.libc.setns(outside.fileno(), CLONE_NEWNET) == 0
        needs.require(can_return, needs.ROOT_USER)
        needs.require_programs("ip", "tc", package="iproute2")
        needs.require_programs("unshare", "nsenter", package="util-linux")
        needs.require_programs("mount", package="mount")
        needs.require_programs("hostname", package="hostname")
        needs.require(kernel.libc.unshare(CLONE_NEWNET) == 0, needs.ROOT_USER)
        stack.callback(kernel.libc.setns, outside.fileno(), CLONE_NEWNET)
        for line in (
            "link set lo up",
            "link add hub up type bridge",
            f"address add {HUB}/24 dev hub",
            # BBR paces by an estimate, which a busy machine spoils. Reno keeps a link's queue full.
            "route replace 198.18.0.0/24 dev hub congctl reno",
        ):
            _run(f"ip {line}")
        hosts = Hosts(folder, stack)
        for _ in range(count):
            hosts.add()
        yield hosts


def require_open_mpi():
    needs.require(os.path.exists(OPEN_MPI["IOBENCH_MPIEXEC"]), needs.OPEN_MPI)


def on_rank(rank, code, folder):
    """The variables that make this rank run `code` as its Python starts."""
    (folder / "sitecustomize.py").write_text(
        "import os\n"
        "rank = os.getenv('PMI_RANK') or os.getenv('OMPI_COMM_WORLD_RANK')\n"
        f"if rank == '{rank}':\n{textwrap.indent(code, '    ')}\n"
    )
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


class Job:
    """The processes that a test has started, found by a mark that all of them inherit."""

    def __init__(self):
        mark = secrets.token_hex()
        self.environment, self._mark = {"IOBENCH_TEST_JOB": mark}, f"IOBENCH_TEST_JOB={mark}"

    def processes(self):
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                variables = (folder / "environ").read_bytes().split(b"\0")
                if self._mark.encode() in variables:
                    found[int(folder.name)] = variables
        return found

    def cores_used(self, seconds):
        """By all its processes together, over the next `seconds`. Waiting for one counts too."""

        def busy_ns():
            spent = {}
            for process in self.processes():
                with contextlib.suppress(OSError):
                    for thread in Path(f"/proc/{process}/task").iterdir():
                        spent[thread] = sum(
                            map(int, (thread / "schedstat").read_text().split()[:2])
                        )
            return spent

        before, start = busy_ns(), time.monotonic()
        time.sleep(seconds)
        spent_ns = sum(ns - before.get(thread, 0) for thread, ns in busy_ns().items())
        return spent_ns / 1e9 / (time.monotonic() - start)

    def await_quiet(self):
        wait_until(lambda: self.cores_used(0.1) < 0.5)

    def require_ended(self):
        wait_until(lambda: not self.processes(), seconds=5)

    def kill(self):
        for process in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, 9)
