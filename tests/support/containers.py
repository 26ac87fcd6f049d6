"""Runs an image with the namespaces and restrictions of a container, but with no cgroup.

runc and crun need the machine's cgroups, and buildah's chroot gives no process 1 and no read-only
root, so bubblewrap does it.
"""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import needs, seccomp
from support.cli import wait_until

MEMLOCK_BYTES = 8 << 20  # systemd's default, which a container inherits
# sysfs shows the network of whoever mounts it.
_SET_UP = 'ip link set lo up && mount -t sysfs -o ro sysfs "$0/sys" && exec "$@"'


@dataclass
class Image:
    root: str
    config: dict

    @classmethod
    def mounted(cls, buildah, name):
        config = json.loads(buildah("inspect", "--type=image", name))["OCIv1"]["config"]
        return cls(buildah("mount", buildah.container(name)), config)


@dataclass
class Container:
    process: subprocess.Popen
    first_pid: int
    first_pidfd: int
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def signal(self, name):
        signal.pidfd_send_signal(self.first_pidfd, signal.Signals[f"SIG{name}"])

    def runs(self, program):
        for name in Path(f"/proc/{self.first_pid}/root/proc").glob("[0-9]*/comm"):
            with contextlib.suppress(OSError):
                if name.read_text().strip() == program:
                    return True
        return False

    def await_true(self, condition):
        wait_until(lambda: self.process.poll() is not None or condition(), 120)
        assert self.process.poll() is None, self.log

    def finish(self, status=0):
        assert self.process.wait(180) == status, self.log[-4000:]
        assert "Traceback" not in self.log, self.log
        return self.log


@contextlib.contextmanager
def running(
    image,
    folder,
    args,
    *,
    command=None,
    environment=None,
    user=None,
    mounts=None,
    read_only=True,
    profile=None,
    network=None,
    hostname="container",
    memlock_bytes=MEMLOCK_BYTES,
):
    """Run a container with no capabilities, and with no network unless a namespace is given.

    `mounts` gives the source of each destination, and whether it is "ro" or "rw".
    """
    needs.require_programs("bwrap", package="bubblewrap")
    needs.require_programs("ip", package="iproute2")
    state = Path(tempfile.mkdtemp(prefix="container-", dir=folder))
    uid, gid = user or image.config["User"].split(":")
    variables = dict(each.split("=", 1) for each in image.config["Env"])
    variables["HOME"] = "/home/iobench" if int(uid) == 1000 else "/"  # as runtimes look it up
    words = ["nsenter", f"--net={network}"] if network else ["unshare", "--net"]
    words += ["unshare", "--mount", "sh", "-c", _SET_UP, image.root]
    words += ["prlimit", f"--memlock={memlock_bytes}", "bwrap", "--as-pid-1", "--new-session"]
    words += ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", hostname]
    words += ["--bind", image.root, "/", "--proc", "/proc", "--dev", "/dev"]
    words += ["--perms", "1777", "--size", 64 << 20, "--tmpfs", "/dev/shm"]
    for destination, (source, mode) in (mounts or {}).items():
        words += ["--ro-bind" if mode == "ro" else "--bind", source, destination]
    words += ["--remount-ro", "/"] if read_only else []
    words += ["--chdir", image.config["WorkingDir"], "--clearenv"]
    for name, value in (variables | (environment or {})).items():
        words += ["--setenv", name, value]
    with (
        (state / "log").open("w") as log,
        (state / "filter").open("wb+") as rules,
        (state / "info").open("w") as info,
    ):
        seccomp.write_filter(profile or seccomp.iobench_profile(), rules)
        rules.seek(0)
        words += ["--seccomp", rules.fileno(), "--info-fd", info.fileno()]
        words += ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
        words += ["--inh-caps=-all", "--bounding-set=-all"]
        process = subprocess.Popen(
            list(map(str, [*words, *(command or image.config["Entrypoint"]), *args])),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=(rules.fileno(), info.fileno()),
        )
    with contextlib.ExitStack() as stack:
        stack.callback(process.wait)
        stack.callback(process.kill)
        wait_until(lambda: process.poll() is not None or "}" in (state / "info").read_text())
        described = (state / "info").read_text()
        assert described, (state / "log").read_text()
        container = Container(process, json.loads(described)["child-pid"], -1, state / "log")
        with contextlib.suppress(ProcessLookupError):  # it may have ended already
            container.first_pidfd = os.pidfd_open(container.first_pid)
            stack.callback(os.close, container.first_pidfd)
        try:
            yield container
        finally:
            with contextlib.suppress(OSError):
                container.signal("KILL")
                process.wait()
