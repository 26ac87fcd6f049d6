"""Places each thread on a GPU and on CPUs, and gives it the nearest targets and network cards."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from iobench.engine.locations import in_turn
from iobench.engine.plan import ThreadPlacement
from iobench.memory import arrays, cupy_arrays
from iobench.memory.cuda import Device
from iobench.node.resources import Resources
from iobench.node.shards import portion
from iobench.results.hardware import Interface, PciDevice
from iobench.results.model import System
from iobench.system import sysfs
from iobench.system.machine import read_or_empty


@dataclass(frozen=True)
class ThreadGroup:
    """The threads on one GPU or NUMA node, and the targets that they serve."""

    gpu: Device | None
    node: int | None
    targets: tuple[int, ...]


def _cards_of(name: str, interfaces: Mapping[str, Interface]) -> list[PciDevice | None]:
    """Return the interface's card, or those under it if it is a bond, a VLAN or the like."""
    if not (found := interfaces.get(name)):
        return []
    if found.pci:
        return [found.pci]
    return [card for member in found.members for card in _cards_of(member, interfaces)]


def _address_of(parts: Sequence[PciDevice | None]) -> str | None:
    """Return the PCI address that stands for these parts, if they are on one NUMA node."""
    known = [part for part in parts if part]
    return known[0].address if len({part.numa_node for part in known}) == 1 else None


class Topology:
    def __init__(
        self,
        target_addresses: Sequence[str | None],
        root: Path = sysfs.ROOT,
        interfaces: Mapping[str, str | None] | None = None,
    ) -> None:
        """Take the PCI address of each target's drive or card, and of each of --interfaces."""
        self._addresses, self._root = target_addresses, root
        in_order = sorted((interfaces or {}).items(), key=lambda item: self._position(item[1]))
        self.interface_nodes = {name: self._node(address) for name, address in in_order}

    @classmethod
    def of(cls, system: System, interfaces: Sequence[str], root: Path = sysfs.ROOT) -> "Topology":
        links = {link.name: link for link in system.network or ()}
        addresses = []
        for target in system.targets:
            parts = [drive.pci for drive in target.drives or ()]
            parts += [card for name in target.interfaces or () for card in _cards_of(name, links)]
            addresses.append(_address_of(parts))
        cards = {name: _address_of(_cards_of(name, links)) for name in interfaces}
        return cls(addresses, root, cards)

    def _folder(self, address: str) -> Path:
        return sysfs.resolved(self._root / "sys/bus/pci/devices" / address)

    def _node(self, address: str | None) -> int | None:
        return sysfs.count(self._folder(address) / "numa_node") if address else None

    def _position(self, address: str | None) -> tuple[int, Path]:
        """Return a key that sorts devices by NUMA node, and then by their way to the root."""
        return self._node(address) or 0, self._folder(address) if address else Path()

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

    def interfaces(self, gpus: Sequence[Device | None], concurrency: int) -> list[tuple[str, ...]]:
        """Return the interface of each connection of each thread, given each thread's GPU.

        The interfaces get equal parts of the connections. Threads and interfaces are matched in the
        order of their places on PCIe, so that a thread has few cards, and those nearest to its GPU.
        """
        names, threads = list(self.interface_nodes), len(gpus)
        dealt = (names[n * len(names) // concurrency] for n in range(concurrency) if names)
        positions = [self._position(gpu.pci_address if gpu else None) for gpu in gpus]
        by_thread: list[tuple[str, ...]] = [()] * threads
        for thread in sorted(range(threads), key=positions.__getitem__):
            own = islice(dealt, portion(concurrency, thread, threads))
            by_thread[thread] = in_turn(list(same) for _, same in groupby(own))
        return by_thread

    def _node_of(self, group: ThreadGroup, interfaces: Sequence[str]) -> int | None:
        if group.gpu or not interfaces:
            return group.node
        nodes = {self.interface_nodes[name] for name in interfaces}
        return nodes.pop() if len(nodes) == 1 else None

    def place(self, resources: Resources) -> tuple[ThreadPlacement, ...]:
        """Return the placement of each thread, with the memory that it reads into allocated."""
        threads, buffers, placements = resources.threads, resources.buffers, []
        groups = self.groups(resources.path.gpus, threads)
        groups = [groups[thread % len(groups)] for thread in range(threads)]
        interfaces = self.interfaces([group.gpu for group in groups], resources.concurrency)
        nodes = list(map(self._node_of, groups, interfaces))
        cpus = {node: self.cpus(node, count) for node, count in Counter(nodes).items()}
        for thread, group in enumerate(groups):
            destination = None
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
                    cpus=cpus[nodes[thread]],
                    interfaces=interfaces[thread],
                )
            )
        return tuple(placements)
