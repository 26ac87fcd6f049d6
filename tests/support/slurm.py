"""A Slurm cluster for tests: munge and the controller on the hub, and a slurmd on each host."""

import contextlib
import os
import secrets
import shutil
import subprocess
import uuid

from support import kernel, needs
from support.cli import wait_until
from support.hosts import HUB, Job, hosts_on_a_hub

MS_BIND = 0x1000

# No plugin here uses cgroups, which would be the machine's own.
_CONFIGURATION = """ClusterName=lab
SlurmctldHost={controller}({hub})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
SlurmdParameters=config_overrides
TmpFS={folder}/tmp
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
NodeName={nodes} CPUs={cpus}
PartitionName=all Nodes=ALL Default=YES
"""
# A slurmd sees no cgroup, and no process but its jobs', which all end with it.
_OWN_PROCESSES = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
_NODE = """mount --bind "$0" /proc/sys/kernel/random/boot_id
for folder in "$1" /dev/shm /sys/fs/cgroup; do mount -t tmpfs none "$folder"; done
slurmd -D &
wait"""


class Slurm:
    def __init__(self, hosts, environment):
        self.hosts, self.environment = hosts, environment

    def ask(self, *words):
        done = subprocess.run(words, env=os.environ | self.environment, capture_output=True)
        return done.stdout.decode().strip()

    def await_idle(self):
        idle = f"{len(self.hosts.names)} idle"
        wait_until(lambda: self.ask("sinfo", "--noheader", "--format=%D %t") == idle, seconds=90)


@contextlib.contextmanager
def _hosts_file(path, names):
    """Resolve the cluster's names, in this process's own mount namespace."""
    lines = [f"198.18.0.{index + 1} {name}\n" for index, name in enumerate(names)]
    path.write_text("127.0.0.1 localhost\n" + "".join(lines))
    needs.require(kernel.has_own_mounts, needs.ROOT_USER)
    assert kernel.libc.mount(bytes(path), b"/etc/hosts", None, MS_BIND, None) == 0
    try:
        yield
    finally:
        kernel.libc.umount2(b"/etc/hosts", kernel.MNT_DETACH)


@contextlib.contextmanager
def slurm_cluster(folder, count):
    programs = ("munged", "slurmctld", "slurmd", "srun")
    needs.require(all(map(shutil.which, programs)), needs.SLURM)
    controller, names = os.uname().nodename.partition(".")[0], [f"client{n}" for n in range(count)]
    with contextlib.ExitStack() as stack:
        stack.enter_context(_hosts_file(folder / "hosts-file", [controller, *names]))
        hosts = stack.enter_context(hosts_on_a_hub(folder / "hosts", count))
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        (folder / "munge.key").chmod(0o600)
        (folder / "tmp").mkdir()
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "slurm.conf").write_text(
            _CONFIGURATION.format(
                controller=controller,
                hub=HUB,
                folder=folder,
                nodes=",".join(names),
                cpus=os.cpu_count(),
            )
        )
        daemons = Job()
        slurm = Slurm(hosts, {"SLURM_CONF": str(folder / "slurm.conf")} | daemons.environment)
        log = stack.enter_context(open(folder / "daemons.log", "w"))

        def start(*words):
            environment = os.environ | slurm.environment
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = stack.enter_context(subprocess.Popen(words, env=environment, **options))
            stack.callback(process.kill)

        stack.callback(daemons.kill)
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        paths = [f"--{option}={folder}/munge.{name}" for option, name in files.items()]
        start("munged", "--foreground", "--force", *paths)
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        for index, name in enumerate(names):
            (boot_id := folder / f"{name}.boot").write_text(f"{uuid.uuid4()}\n")
            start(*hosts.enter(index), *_OWN_PROCESSES, "sh", "-ec", _NODE, boot_id, folder / "tmp")
        slurm.await_idle()
        yield slurm
