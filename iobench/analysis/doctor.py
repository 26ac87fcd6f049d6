"""The checks of `iobench doctor`: what a machine lacks, and the remedy for each."""

from collections.abc import Iterator

from iobench import units
from iobench.results.diagnosis import BucketFacts, Lack
from iobench.results.hardware import Drive, Gpu, Interface, PcieLink
from iobench.results.model import System, TargetFacts

ENOUGH_MEMLOCK_BYTES = units.GIB  # for the buffers of a run at the default settings, with room
NEARLY_FULL = 0.9
_IN_MEMORY = ("tmpfs", "ramfs")
_RESEAT = "Move it to a faster slot, or check the riser, the cable and the BIOS's lane settings."


def link_name(link: PcieLink) -> str:
    speed = units.number(link.bytes_per_second / 1e9)
    return f"{link.gigatransfers_per_second:g} GT/s x{link.lanes} ({speed} GB/s)"


def _check_kernel(system: System) -> Iterator[Lack]:
    if (uring := system.io_uring) and not uring.works:
        yield Lack(
            code="io-uring",
            message=f"runs will use kernel AIO, at more CPU per request: {uring.refusal}",
            remedy=uring.remedy or "",
        )
    limit = system.memlock.limit_bytes if system.memlock and not system.memlock.exempt else None
    if limit is not None and limit < ENOUGH_MEMLOCK_BYTES:
        yield Lack(
            code="memlock",
            message=f"this user may lock only {units.size(limit)}, so larger buffers stay "
            "unregistered, which costs some CPU",
            remedy="Set memlock to unlimited in /etc/security/limits.conf and log in again, or "
            "use Docker's `--ulimit memlock=-1` or systemd's LimitMEMLOCK=infinity, which for a "
            "pod goes on its node's container runtime.",
        )
    if system.transparent_huge_pages == "never":
        yield Lack(
            code="huge-pages",
            message="transparent huge pages are off, so large requests cost more CPU",
            remedy="As root: `echo madvise > /sys/kernel/mm/transparent_hugepage/enabled`.",
        )


def _check_drive(drive: Drive) -> Iterator[Lack]:
    if drive.celsius and drive.warning_celsius and drive.celsius >= drive.warning_celsius:
        yield Lack(
            code="hot-drive",
            message=f"{drive.name} is at {drive.celsius:.0f} C, and may throttle from "
            f"{drive.warning_celsius:.0f} C",
            remedy="Let it cool, and check its airflow and heat sink.",
        )
    if drive.transport == "pcie" and (pci := drive.pci):
        now, most = pci.slowest_link, pci.max_link
        if now and most and now.bytes_per_second < most.bytes_per_second:
            yield Lack(
                code="slow-link",
                message=f"{drive.name} can do PCIe {link_name(most)}, but the link at "
                f"{pci.slowest_link_at} runs at {link_name(now)}",
                remedy=_RESEAT,
            )


def _check_target(target: TargetFacts) -> Iterator[Lack]:
    if target.filesystem in _IN_MEMORY:
        yield Lack(
            code="in-memory",
            message=f"{target.target} is on {target.filesystem}, so a run there measures memory",
            remedy="Name a folder on the storage that you mean to measure.",
        )
    elif (fill := target.fill) and fill >= NEARLY_FULL:
        yield Lack(
            code="nearly-full",
            message=f"{target.target} is {fill:.0%} full, and full drives tend to write slower",
            remedy="Free some space and run fstrim, or state the fill level with the results.",
        )
    for volume in target.volumes:
        if volume.missing_members:
            yield Lack(
                code="degraded-raid",
                message=f"{volume.name} lacks {units.counted(volume.missing_members, 'member')}",
                remedy="Replace what has failed, and wait for the rebuild (see /proc/mdstat).",
            )
    for drive in target.drives or ():
        yield from _check_drive(drive)


def _check_interface(interface: Interface, *, needed: bool) -> Iterator[Lack]:
    if needed and interface.state in ("down", "lowerlayerdown"):
        yield Lack(
            code="link-down",
            message=f"{interface.name} is on the way to a target, and is down",
            remedy="Check its cable and its switch port, and `ip link`.",
        )
    pci, line_rate = interface.pci, interface.bits_per_second
    if line_rate and pci and (link := pci.slowest_link) and 8 * link.bytes_per_second < line_rate:
        yield Lack(
            code="slow-link",
            message=f"{interface.name} runs at {line_rate / 1e9:g} Gbit/s, more than the PCIe link "
            f"at {pci.slowest_link_at} carries: {link_name(link)}",
            remedy=_RESEAT,
        )


def _check_gpu(gpu: Gpu) -> Iterator[Lack]:
    pci = gpu.pci
    if gpu.driver != "nvidia":
        yield Lack(
            code="gpu-driver",
            message=f"the GPU at {pci.address} has {gpu.driver or 'no driver'}, not NVIDIA's",
            remedy="Install NVIDIA's driver, and check it with nvidia-smi.",
        )
    # An idle GPU slows its link down, so the speed of the moment proves nothing.
    best, most = pci.slowest_link_at_top_speed, pci.max_link
    if best and most and best.bytes_per_second < most.bytes_per_second:
        yield Lack(
            code="slow-link",
            message=f"the GPU at {pci.address} can do PCIe {link_name(most)}, but its way to "
            f"the root allows {link_name(best)}",
            remedy=f"{_RESEAT} On GH200 and DGX Spark ignore this: data does not go by PCIe.",
        )


def _check_gpus(system: System) -> Iterator[Lack]:
    if system.gpus == []:
        yield Lack(
            code="no-gpu",
            message="there is no NVIDIA GPU, so only transfers to host memory can be measured",
            remedy="To measure GPU memory, use a GPU host, and in Docker `--gpus all`.",
        )
    if not system.gpus:
        return
    for gpu in system.gpus:
        yield from _check_gpu(gpu)
    if system.nvidia_fs_loaded is False:
        yield Lack(
            code="nvidia-fs",
            message="nvidia-fs is not loaded, so GPUDirect Storage can work only by P2PDMA",
            remedy="Install nvidia-gds and run `modprobe nvidia-fs`, or set use_pci_p2pdma in "
            "/etc/cufile.json (CUDA 12.8, Linux 6.2, local NVMe). On DGX Spark do neither.",
        )
    if system.rdma == []:
        yield Lack(
            code="rdma",
            message="there is no RDMA device, so remote storage reaches a GPU through host memory",
            remedy="If a card supports RDMA, load its driver (such as mlx5_ib); see `rdma link`.",
        )


def _check_network(system: System) -> Iterator[Lack]:
    interfaces = system.network or []
    needed = {name for target in system.targets for name in target.interfaces or ()}
    for interface in interfaces:  # each comes before its members
        if interface.name in needed:
            needed.update(interface.members)
        yield from _check_interface(interface, needed=interface.name in needed)
    if system.rdma and all(port.state not in ("active", None) for port in system.rdma):
        yield Lack(
            code="rdma",
            message="no RDMA port is active",
            remedy="Check the cables, and on InfiniBand that a subnet manager is running.",
        )


def lacks_of_bucket(bucket: BucketFacts) -> Iterator[Lack]:
    where = bucket.target
    if bucket.default_retention:
        yield Lack(
            code="object-lock",
            message=f"{where} locks each new object ({bucket.default_retention}), so temporary "
            "data is refused",
            remedy="Use another bucket, a kept --dataset, --existing or --allow-undeletable.",
        )
    if bucket.versioning in ("enabled", "suspended") and bucket.lists_versions in ("no", "denied"):
        yield Lack(
            code="version-listing",
            message=f"{where} keeps versions that iobench cannot list, and so cannot remove",
            remedy="Allow s3:ListBucketVersions and s3:DeleteObjectVersion, or use another bucket.",
        )
    if bucket.lists_uploads in ("no", "denied"):
        yield Lack(
            code="upload-listing",
            message=f"{where} does not list unfinished uploads, so a killed run would leave some",
            remedy="Allow s3:ListBucketMultipartUploads, or expire them with a lifecycle rule.",
        )
    if bucket.continues_listings == "no":
        yield Lack(
            code="paging",
            message=f"{where} does not continue a listing past its first page",
            remedy="This is a fault of the server, or of a proxy before it.",
        )


def lacks_of(system: System) -> list[Lack]:
    found = [
        *_check_kernel(system),
        *(lack for target in system.targets for lack in _check_target(target)),
        *_check_network(system),
        *_check_gpus(system),
    ]
    return list(dict.fromkeys(found))  # targets may share a drive
