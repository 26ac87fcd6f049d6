"""What `iobench doctor` prints."""

from collections.abc import Iterator

from iobench import units
from iobench.analysis.doctor import link_name
from iobench.reporting.phrases import gib_and_gb, listed
from iobench.reporting.plain_text import wrapped
from iobench.results.diagnosis import BucketFacts, Diagnosis
from iobench.results.hardware import (
    CopyRate,
    CudaGpu,
    Drive,
    Gpu,
    GpuCopyRate,
    Interface,
    Memlock,
    PciDevice,
    RdmaPort,
    RequestRate,
    Volume,
)
from iobench.results.model import System, TargetFacts
from iobench.spec.names import NULL_TARGET

_Row = tuple[str, str]
_UNKNOWN = "unknown"


def _listed(*parts: object) -> str:
    return listed(*parts) or _UNKNOWN


def _line_rate(bits_per_second: int | None) -> str:
    if not bits_per_second:
        return "speed unknown"
    return f"{bits_per_second / 1e9:g} Gbit/s ({units.throughput(bits_per_second / 8)})"


def _pcie(pci: PciDevice | None) -> str | None:
    if not pci:
        return None
    now, best = pci.slowest_link, pci.slowest_link_at_top_speed
    idle = now and best and now.bytes_per_second < best.bytes_per_second
    return _listed(
        f"PCIe {link_name(now)}" if now else "PCIe link unknown",
        now and pci.slowest_link_at != pci.address and f"set by the bridge {pci.slowest_link_at}",
        idle and best and f"at top speed {link_name(best)}",
        pci.numa_node is not None and f"NUMA node {pci.numa_node}",
    )


def _memlock(memlock: Memlock | None) -> str:
    if not memlock:
        return _UNKNOWN
    if memlock.limit_bytes is None:
        return "unlimited"
    exempt = memlock.exempt and "but this process is exempt (CAP_IPC_LOCK)"
    return _listed(units.size(memlock.limit_bytes), exempt)


def _machine(system: System) -> Iterator[_Row]:
    yield "kernel", f"Linux {system.kernel}, {system.architecture}"
    quota = system.cpu_quota and f"cgroup quota {system.cpu_quota:g}"
    yield "CPUs", _listed(f"{system.cpus:g} usable", quota, system.cpu_model)
    limit = system.memory_limit_bytes and f"cgroup limit {units.size(system.memory_limit_bytes)}"
    yield "memory", _listed(units.size(system.memory_bytes), limit)
    if uring := system.io_uring:
        yield "io_uring", "works" if uring.works else f"refused: {uring.refusal}"
    yield "memlock", _memlock(system.memlock)
    yield "huge pages", f"transparent: {system.transparent_huge_pages or _UNKNOWN}"


def _volume(volume: Volume) -> _Row:
    label = f" {volume.label}" if volume.label else ""
    return volume.name, f"{volume.kind}{label} on {', '.join(volume.members)}"


def _drive(drive: Drive) -> _Row:
    return drive.name, _listed(
        drive.model or "model unknown",
        drive.firmware and f"firmware {drive.firmware}",
        drive.size_bytes and units.size(drive.size_bytes),
        drive.celsius is not None and f"{drive.celsius:.0f} C",
        drive.transport not in (None, "pcie") and f"over {drive.transport}",
        _pcie(drive.pci),
    )


def _target(target: TargetFacts) -> Iterator[_Row]:
    if target.target == NULL_TARGET:
        yield "storage", "none: requests complete at once"
        return
    if target.endpoints:
        yield "endpoint", _listed(*target.endpoints)
        yield "server", _listed(target.server, target.region and f"region {target.region}")
        yield "route", _listed(*(f"by {name}" for name in target.interfaces or ()))
        return
    space = None
    if target.fill is not None:
        free, size = units.size(target.free_bytes or 0), units.size(target.size_bytes or 0)
        space = f"{target.fill:.0%} full, {free} free of {size}"
    yield "filesystem", _listed(target.filesystem, space)
    yield from map(_volume, target.volumes)
    yield from map(_drive, target.drives or ())
    if not target.drives:
        yield "drives", "none that the kernel names for this filesystem"


def _bucket(bucket: BucketFacts) -> Iterator[_Row]:
    words = {"denied": "these keys may not ask"}
    locks = {"yes": "on, with no default retention", "no": "off", **words}
    retention = bucket.default_retention and f"each new object for {bucket.default_retention}"
    yield "versioning", bucket.versioning
    yield "Object Lock", retention or locks.get(bucket.object_lock, _UNKNOWN)
    for name, support in [
        ("lists versions", bucket.lists_versions),
        ("lists uploads", bucket.lists_uploads),
        ("lists in pages", bucket.continues_listings),
        ("ranged reads", bucket.ranges),
        ("If-Match", bucket.if_match),
    ]:
        yield name, words.get(support, support)
    yield "not tried", "deleting and If-None-Match, which show only by writing"


def _interface(interface: Interface) -> _Row:
    if interface.loopback:
        return interface.name, "loopback: the server is on this machine"
    return interface.name, _listed(
        interface.state,
        interface.state != "down" and _line_rate(interface.bits_per_second),
        interface.mtu and f"MTU {interface.mtu}",
        interface.members and f"on {', '.join(interface.members)}",
        interface.driver,
        _pcie(interface.pci),
    )


def _rdma(port: RdmaPort) -> _Row:
    return f"{port.device}/{port.port}", _listed(
        f"RDMA over {port.link_layer}" if port.link_layer else "RDMA",
        port.state,
        port.state == "active" and _line_rate(port.bits_per_second),
        port.firmware and f"firmware {port.firmware}",
        _pcie(port.pci),
    )


def _absent(things: object) -> str:
    return _UNKNOWN if things is None else "none"


def _network(system: System) -> Iterator[_Row]:
    yield from [*map(_interface, system.network or ())] or [("cards", _absent(system.network))]
    yield from [*map(_rdma, system.rdma or ())] or [("RDMA", _absent(system.rdma))]


def _gpu(gpu: Gpu) -> _Row:
    return gpu.pci.address, _listed(gpu.model or "model unknown", _pcie(gpu.pci))


def _gpus(system: System) -> Iterator[_Row]:
    yield from [*map(_gpu, system.gpus or ())] or [("NVIDIA", _absent(system.gpus))]
    if system.gpus:
        states = {True: "loaded", False: "not loaded (P2PDMA does without it)", None: _UNKNOWN}
        yield "driver", system.nvidia_driver or _UNKNOWN
        yield "nvidia-fs", states[system.nvidia_fs_loaded]


def _cuda_gpu(gpu: CudaGpu) -> _Row:
    peers = gpu.nvlink_peers
    return gpu.device, _listed(
        gpu.name,
        f"at {gpu.pci_address}",
        "memory of its own" if gpu.memory == "separate" else f"unified memory ({gpu.memory})",
        f"NVLink: {_UNKNOWN if peers is None else ' '.join(peers) or 'none'}",
    )


def _gpu_copy_rate(rate: GpuCopyRate) -> _Row:
    pinned, pageable = map(
        units.throughput, (rate.pinned_bytes_per_second, rate.pageable_bytes_per_second)
    )
    pageable += f" from pageable on {units.counted(rate.pageable_threads, 'thread')}"
    return f"copy to {rate.device}", f"{pinned} from pinned memory, {pageable}"


def _request_rate(rate: RequestRate) -> _Row:
    return "client", (
        f"{units.number(rate.requests_per_second)} reads/s of {units.size(rate.request_bytes)} on "
        f"{units.counted(rate.threads, 'thread')}, with no storage ({NULL_TARGET})"
    )


def _copy_rate(rate: CopyRate) -> _Row:
    threads = units.counted(rate.threads, "thread")
    if not (speed := rate.bytes_per_second):
        return "memory copy", f"not measured on {threads}: too little memory to exceed the caches"
    return "memory copy", f"{gib_and_gb(speed)} on {threads}"


def describe(diagnosis: Diagnosis, width: int) -> str:
    system = diagnosis.system
    buckets = {bucket.target: [*_bucket(bucket)] for bucket in diagnosis.buckets}
    sections = [
        (f"Machine {system.host}", [*_machine(system)]),
        *(
            (f"Target {target.target}", [*_target(target), *buckets.get(target.target, ())])
            for target in system.targets
        ),
        ("Network", [*_network(system)]),
        ("GPUs", [*_gpus(system), *map(_cuda_gpu, system.cuda_gpus)]),
        (
            "Ceilings",
            [
                *map(_copy_rate, diagnosis.ceilings.memory_copy),
                *map(_gpu_copy_rate, diagnosis.ceilings.gpu_copy),
                *map(_request_rate, diagnosis.ceilings.requests),
            ],
        ),
    ]
    indent = 4 + max(len(name) for _, rows in sections for name, _ in rows)
    blocks = [
        [title, *(wrapped(text, width, f"  {name}".ljust(indent), indent) for name, text in rows)]
        for title, rows in sections
    ]
    lacks = [
        line
        for lack in diagnosis.lacks
        for line in (
            wrapped(f"{lack.code}: {lack.message}", width, "  ", 4),
            wrapped(lack.remedy, width, "    ", 4),
        )
    ]
    blocks.append(["Lacks", *lacks] if lacks else ["Found nothing lacking."])
    return "\n\n".join(map("\n".join, blocks))
