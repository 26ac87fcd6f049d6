"""Places each thread on a GPU and on CPUs, and gives it the targets that are nearest."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iobench.engine.plan import ThreadPlacement
from iobench.memory import arrays, cupy_arrays
from iobench.memory.cuda import Device
from iobench.node.resources import Resources
from iobench.node.shards import portion
from iobench.results.model import System
from iobench.system import sysfs
from iobench.system.machine import read_or_empty


@dataclass(frozen=True)
class ThreadGroup:
    """The threads on one GPU or NUMA node, and the targets that they serve."""

    gpu: Device | None
    node: int | None
    targets: tuple[int, ...]


class Topology:
    def __init__(self, target_addresses: Sequence[str | None], root: Path = sysfs.ROOT) -> None:
        """Take the PCI address of each target's drive or network card, where that is known."""
        self._addresses, self._root = target_addresses, root

    @classmethod
    def of(cls, system: System) -> "Topology":
        cards = {card.name: card.pci for card in system.network or ()}
        addresses = []
        for target in system.targets:
            parts = [drive.pci for drive in target.drives or ()]
            parts += map(cards.get, target.interfaces or ())
            known = [part for part in parts if part]
            on_one_node = len({part.numa_node for part in known}) == 1
            addresses.append(known[0].address if on_one_node else None)
        return cls(addresses)

    def _folder(self, address: str) -> Path:
        return sysfs.resolved(self._root / "sys/bus/pci/devices" / address)

    def _node(self, address: str | None) -> int | None:
        return sysfs.count(self._folder(address) / "numa_node") if address else None

    def _distance(self, target: int, gpu: Device) -> tuple[bool, int]:
        """Return a key that is least on the same NUMA node, with the most bridges shared."""
        if not (address := self._addresses[target]):
            return False, 0
        shared = Path(os.path.commonpath(map(self._folder, (address, gpu.pci_address))))
        return self._node(address) != self._node(gpu.pci_address), -len(shared.parts)

    def pair(self, gpus: Sequence[Device]) -> list[ThreadGroup]:
        """Give each target to its nearest GPU. A GPU that gets none shares its own nearest."""
        targets = range(len(self._addresses))
        served: dict[Device, list[int]] = {gpu: [] for gpu in gpus}
        for target in targets:
            served[
                min(gpus, key=lambda gpu: (self._distance(target, gpu), len(served[gpu])))
            ].append(target)
        for gpu in (gpu for gpu in gpus if not served[gpu]):
            users = [sum(target in others for others in served.values()) for target in targets]
            served[gpu].append(min(targets, key=lambda t: (self._distance(t, gpu), users[t])))
        return [ThreadGroup(gpu, self._node(gpu.pci_address), tuple(served[gpu])) for gpu in gpus]

    def groups(self, gpus: Sequence[Device], threads: int) -> list[ThreadGroup]:
        if gpus:
            return self.pair(gpus)
        nodes = list(map(self._node, self._addresses))
        groups = [
            ThreadGroup(None, node, tuple(t for t, other in enumerate(nodes) if other == node))
            for node in dict.fromkeys(nodes)
        ]
        # Only where every target still gets an equal part of the threads.
        if threads % len(groups) or len({len(group.targets) for group in groups}) > 1:
            return [ThreadGroup(None, None, tuple(range(len(nodes))))]
        return groups

    def cpus(self, node: int | None, threads: int) -> tuple[int, ...]:
        """Return the NUMA node's usable CPUs, or none if they are too few for these threads."""
        listed = read_or_empty(self._root / f"sys/devices/system/node/node{node}/cpulist")
        spans = re.findall(r"(\d+)(?:-(\d+))?", listed)
        cpus = {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}
        usable = sorted(cpus & os.sched_getaffinity(0))
        return tuple(usable) if len(usable) >= threads else ()

    def place(self, resources: Resources) -> tuple[ThreadPlacement, ...]:
        """Return the placement of each thread, with the memory that it reads into allocated."""
        threads, buffers, placements = resources.threads, resources.buffers, []
        groups = self.groups(resources.path.gpus, threads)
        threads_per_node = -(-threads // len({group.node for group in groups}))
        for thread in range(threads):
            group, destination = groups[thread % len(groups)], None
            if slots := portion(buffers.destination_slots, thread, threads):
                destination = (
                    cupy_arrays.new_destination(group.gpu, slots, buffers.destination_slot_bytes)
                    if group.gpu
                    else arrays.new_destination(slots, buffers.destination_slot_bytes)
                )
            placements.append(
                ThreadPlacement(
                    destination=destination,
                    gpu=group.gpu.ordinal if group.gpu else None,
                    kernels=cupy_arrays.kernel_addresses(group.gpu) if group.gpu else (),
                    serves=bytes(t in group.targets for t in range(len(self._addresses))),
                    cpus=self.cpus(group.node, threads_per_node),
                )
            )
        return tuple(placements)
