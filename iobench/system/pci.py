"""A device's place on PCIe, and the links between it and the root."""

import re
from collections.abc import Iterable
from pathlib import Path

from iobench.results.hardware import PciDevice, PcieLink
from iobench.system import sysfs

ADDRESS = r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
_MOST_LANES = 32  # a port with no link says 0, 63 or 255


def _link(device: Path, speed_file: str, width_file: str) -> PcieLink | None:
    speed, lanes = sysfs.leading_number(device / speed_file), sysfs.count(device / width_file)
    if not speed or not lanes or lanes > _MOST_LANES:
        return None
    coding = 8 / 10 if speed < 8 else 128 / 130 if speed < 64 else 242 / 256
    return PcieLink(
        gigatransfers_per_second=speed,
        lanes=lanes,
        bytes_per_second=round(speed * 1e9 * lanes * coding / 8),
    )


def _slowest(hops: Iterable[Path], speed_file: str) -> tuple[PcieLink | None, str | None]:
    links = [(_link(hop, speed_file, "current_link_width"), hop.name) for hop in hops]
    # Bridges inside a CPU state no link and are passed over, but the device's own must be known.
    if not links[0][0]:
        return None, None
    known = [(link, address) for link, address in links if link]
    return min(known, key=lambda pair: pair[0].bytes_per_second)


def describe(device: Path) -> PciDevice:
    """Describe a PCI function from its resolved folder, whose parents are the bridges."""
    hops = [device, *(up for up in device.parents if re.fullmatch(ADDRESS, up.name))]
    slowest, slowest_at = _slowest(hops, "current_link_speed")
    return PciDevice(
        address=device.name,
        numa_node=sysfs.count(device / "numa_node"),
        max_link=_link(device, "max_link_speed", "max_link_width"),
        slowest_link=slowest,
        slowest_link_at=slowest_at,
        slowest_link_at_top_speed=_slowest(hops, "max_link_speed")[0],
    )


def describe_nearest(device: Path) -> PciDevice | None:
    """Describe the PCI function through which a device of /sys is reached, if there is one."""
    path = sysfs.resolved(device)
    nearest = next((up for up in (path, *path.parents) if re.fullmatch(ADDRESS, up.name)), None)
    return describe(nearest) if nearest else None
