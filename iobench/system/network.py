"""Network interfaces and RDMA ports."""

import os
from collections.abc import Iterable
from pathlib import Path

from iobench.errors import printable
from iobench.results.hardware import Interface, RdmaPort
from iobench.system import pci, sysfs
from iobench.system.machine import read_or_empty

_ARPHRD_LOOPBACK = 772


def physical_interfaces(root: Path) -> list[str]:
    links = sysfs.entries(root / "sys/class/net")
    return [link.name for link in links if os.path.exists(link / "device")]


def _interface(link: Path) -> Interface:
    megabits, state = sysfs.count(link / "speed"), sysfs.text(link / "operstate")
    return Interface(
        name=printable(link.name),
        state=None if state == "unknown" else state,
        loopback=sysfs.integer(link / "type") == _ARPHRD_LOOPBACK,
        bits_per_second=megabits * 10**6 if megabits else None,
        mtu=sysfs.count(link / "mtu"),
        driver=sysfs.driver_of(link / "device"),
        members=[
            printable(lower.name.removeprefix("lower_"))
            for lower in sysfs.entries(link, "lower_.+")
        ],
        pci=pci.describe_nearest(link / "device"),
    )


def interfaces(root: Path, names: Iterable[str]) -> list[Interface] | None:
    """Describe the named interfaces, and then their members, such as the links of a bond."""
    if not os.path.isdir(folder := root / "sys/class/net"):
        return None
    wanted, found = list(dict.fromkeys(names)), []
    for name in wanted:  # the list grows as members are found
        found.append(interface := _interface(folder / name))
        wanted += [member for member in interface.members if member not in wanted]
    return found


def _rdma_port(device: Path, port: Path) -> RdmaPort:
    gigabits = sysfs.leading_number(port / "rate")
    return RdmaPort(
        device=printable(device.name),
        port=port.name,
        state=read_or_empty(port / "state").rpartition(" ")[2].lower() or None,  # "4: ACTIVE"
        link_layer=sysfs.text(port / "link_layer"),
        bits_per_second=round(gigabits * 1e9) if gigabits else None,
        firmware=sysfs.text(device / "fw_ver"),
        pci=pci.describe_nearest(device / "device"),
    )


def rdma_ports(root: Path) -> list[RdmaPort] | None:
    if not os.path.isdir(root / "sys/class"):
        return None
    return [
        _rdma_port(device, port)
        for device in sysfs.entries(root / "sys/class/infiniband")
        for port in sysfs.entries(device / "ports")
    ]
