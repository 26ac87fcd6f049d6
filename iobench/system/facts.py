"""Describes the client for a result. Every command does this, so nothing here is measured."""

import os
import platform
import socket
from dataclasses import replace
from pathlib import Path

from iobench.engine import _core
from iobench.errors import printable
from iobench.results.model import System, TargetFacts
from iobench.system import cgroups, drives, gpus, kernel, machine, network, routes, sysfs


def _path_of(target: TargetFacts) -> str:
    """Return the target's path. Its name is that path decoded as UTF-8, whatever the locale."""
    return os.fsdecode(target.target.encode())


def _with_drives(target: TargetFacts, root: Path) -> TargetFacts:
    names = [target.block_device] if target.block_device else []
    if target.filesystem == "btrfs":
        names = drives.btrfs_members(root, _path_of(target))
    volumes, found = drives.stack_under(root, names)
    return replace(target, volumes=volumes, drives=found)


def _with_route(target: TargetFacts) -> TargetFacts:
    addresses = target.addresses or routes.addresses_of(target.endpoints)
    routed = (printable(name) for name in map(routes.interface_to, addresses) if name)
    names = set(target.interfaces or routed)
    return replace(target, addresses=addresses, interfaces=sorted(names) or None)


def describe_system(targets: list[TargetFacts], root: Path = sysfs.ROOT) -> System:
    """Describe this machine and the targets, from the sys and proc folders under `root`."""
    targets = [
        _with_route(target) if target.endpoints else _with_drives(target, root)
        for target in targets
    ]
    interfaces = [name for target in targets for name in target.interfaces or ()]
    if not targets or not all(target.interfaces for target in targets):
        interfaces += network.physical_interfaces(root)
    quota = cgroups.tightest_cpu_quota()
    return System(
        host=socket.gethostname(),
        kernel=platform.release(),
        architecture=platform.machine(),
        cpu_model=machine.cpu_model(),
        cpus=machine.usable_cpus(),
        memory_bytes=machine.total_memory_bytes(),
        cpu_quota=quota.cpus if quota else None,
        memory_limit_bytes=cgroups.memory_limit_bytes(),
        python=platform.python_version(),
        targets=targets,
        io_uring=kernel.io_uring(root, _core.uring_error()),
        memlock=kernel.memlock(root),
        transparent_huge_pages=kernel.transparent_huge_pages(root),
        network=network.interfaces(root, interfaces),
        rdma=network.rdma_ports(root),
        gpus=gpus.nvidia_gpus(root),
        nvidia_driver=gpus.driver_version(root),
        nvidia_fs_loaded=gpus.nvidia_fs_loaded(root),
    )
