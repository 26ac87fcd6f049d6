"""Runs an image under crun, the runtime of Podman and CRI-O, and without a cgroup."""

import contextlib
import json
import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support import images
from support.cli import wait_until
from support.native import ROOT

IOBENCH_PROFILE = ROOT / "deploy/kubernetes/seccomp/iobench.json"
PODMAN_PROFILE = Path("/usr/share/containers/seccomp.json")  # it comes with buildah
MEMLOCK_BYTES = 8 << 20  # systemd's default, which a container inherits


def iobench_profile():
    return json.loads(IOBENCH_PROFILE.read_text())


def default_profile(error_number):
    """Podman's profile for a process with no capabilities. Docker and containerd answer EPERM."""
    rules = json.loads(PODMAN_PROFILE.read_text())["syscalls"]
    allowed = [
        rule | {"args": rule.get("args") or []}
        for rule in rules
        if rule["action"] == "SCMP_ACT_ALLOW" and not rule.get("includes", {}).get("caps")
    ]
    return {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": error_number, "syscalls": allowed}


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
    crun: list
    name: str
    process: subprocess.Popen
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def signal(self, name):
        subprocess.run([*self.crun, "kill", self.name, name], check=True)

    def processes(self):
        words = [*self.crun, "exec", self.name, "ps", "-eo", "args"]
        return subprocess.run(words, capture_output=True, text=True).stdout

    def await_log(self, text):
        wait_until(lambda: text in self.log or self.process.poll() is not None, 120)
        assert text in self.log, self.log

    def finish(self, status=0):
        assert self.process.wait(180) == status, self.log
        assert "Traceback" not in self.log, self.log
        return self.log


def _memory(destination, kibibytes):
    options = ["nosuid", f"size={kibibytes}k", "mode=1777"]
    return {"destination": destination, "type": "tmpfs", "source": "tmpfs", "options": options}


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
    seccomp=None,
    network=None,
    hostname="container",
    shm_kibibytes=65536,
    memlock_bytes=MEMLOCK_BYTES,
):
    """Run a container with no capabilities, and with no network unless a namespace is given.

    `mounts` gives the source of each destination, and whether it is "ro" or "rw".
    """
    name = f"iobench-lab-{secrets.token_hex(4)}"
    (bundle := folder / name).mkdir()
    uid, gid = user or map(int, image.config["User"].split(":"))
    variables = dict(each.split("=", 1) for each in image.config["Env"]) | (environment or {})
    namespaces = [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")]
    config = {
        "ociVersion": "1.0.2",
        "root": {"path": image.root, "readonly": read_only},
        "hostname": hostname,
        "process": {
            "user": {"uid": uid, "gid": gid},
            "args": [*(command or image.config["Entrypoint"]), *map(str, args)],
            "env": [f"{key}={value}" for key, value in variables.items()],
            "cwd": image.config["WorkingDir"],
            "capabilities": {},
            "noNewPrivileges": True,
            "rlimits": [{"type": "RLIMIT_MEMLOCK", "hard": memlock_bytes, "soft": memlock_bytes}],
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
            _memory("/dev", 65536),
            _memory("/dev/shm", shm_kibibytes),
            *(
                {"destination": destination, "source": str(source), "options": ["bind", mode]}
                for destination, (source, mode) in (mounts or {}).items()
            ),
        ],
        "linux": {
            "namespaces": [*namespaces, {"type": "network", "path": network or ""}],
            "seccomp": seccomp or iobench_profile(),
        },
    }
    (bundle / "config.json").write_text(json.dumps(config))
    program = images.conda_environment("crun", "crun=1.27") / "bin/crun"
    crun = [program, f"--root={folder}/crun", "--cgroup-manager=disabled"]
    with (bundle / "log").open("w") as log:
        words = [*crun, "run", f"--bundle={bundle}", name]
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield Container(crun, name, process, bundle / "log")
    finally:
        subprocess.run([*crun, "delete", "--force", name], capture_output=True)
        process.wait()
