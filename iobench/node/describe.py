"""The lines that a node adds to the printed plan."""

from collections.abc import Iterator, Mapping, Sequence

from iobench import units
from iobench.memory.host import rotation_bytes
from iobench.node.placement import ThreadGroup
from iobench.results.model import System
from iobench.targets.base import Target


def describe_interfaces(nodes: Mapping[str, int | None]) -> Iterator[str]:
    if names := [name + ("" if at is None else f" (NUMA node {at})") for name, at in nodes.items()]:
        yield f"The measured requests go by {', '.join(names)}."


def describe_limits(system: System) -> Iterator[str]:
    limits = [f"a CPU quota of {system.cpu_quota:g}"] if system.cpu_quota else []
    if system.memory_limit_bytes:
        limits.append(f"{units.size(system.memory_limit_bytes)} of memory")
    if limits:
        yield f"A cgroup gives iobench {' and '.join(limits)}."
    wanted, allowed = rotation_bytes()
    if allowed < wanted:
        yield (
            f"Large reads at low concurrency therefore rotate through only {units.size(allowed)} "
            f"of buffers in place of {units.size(wanted)}, and may gain from the CPU's cache."
        )


def describe_pairing(group: ThreadGroup, targets: Sequence[Target]) -> str:
    assert group.gpu
    node = "" if group.node is None else f", NUMA node {group.node}"
    names = ", ".join(targets[index].name for index in group.targets)
    return f"{group.gpu} ({group.gpu.name}{node}) is paired with {names}."
