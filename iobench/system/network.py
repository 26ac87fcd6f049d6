"""Network interfaces and RDMA ports."""

import fcntl
import os
import socket
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

from iobench.errors import IobenchError, printable
from iobench.results.hardware import Interface, RdmaPort
from iobench.system import pci, sysfs
from iobench.system.machine import read_or_empty

_ARPHRD_LOOPBACK = 772
_SIOCGIFFLAGS, _IFF_UP, _IFF_RUNNING = 0x8913, 0x1, 0x40
_FLAGS_REQUEST = struct.Struct("16sH22x")


def connect(address: str, port: int, interface: str, timeout_seconds: float) -> socket.socket:
    """Open a TCP connection as the engine does. An empty `interface` leaves that to the routes."""
    family, kind, _, _, where = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
    peer = socket.socket(family, kind)
    try:
        if interface:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        peer.settimeout(timeout_seconds)
        peer.connect(where)
    except BaseException:
        peer.close()
        raise
    return peer


def require_usable(name: str) -> None:
    """Refuse an interface that connections cannot be bound to, or that has no link."""
    # The kernel is asked, since /sys may describe another network namespace.
    if name not in (names := [each for _, each in socket.if_nameindex()]):
        raise IobenchError(
            f"there is no network interface named {name}",
            f"Choose --interfaces from: {printable(', '.join(names))}.",
        )
    with socket.socket() as probe:
        reply = fcntl.ioctl(probe, _SIOCGIFFLAGS, _FLAGS_REQUEST.pack(name.encode(), 0))
        flags = _FLAGS_REQUEST.unpack(reply)[1]
        if not flags & _IFF_UP:
            raise IobenchError(
                f"the network interface {name} is down",
                f"Bring it up with `ip link set {name} up`, or leave it out of --interfaces.",
            )
        if not flags & _IFF_RUNNING:
            raise IobenchError(
                f"the network interface {name} has no link",
                "Check its cable and its port on the switch, or leave it out of --interfaces.",
            )
        try:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, name.encode())
        except OSError as error:
            raise IobenchError(
                f"cannot bind a connection to {name}: {error.strerror}",
                "Before Linux 5.7, --interfaces needs root or CAP_NET_RAW.",
            ) from None


def traffic(names: Sequence[str]) -> dict[str, float]:
    """Return the bytes that these interfaces have moved, as "NAME received" and "NAME sent"."""
    counts: dict[str, float] = {}
    for line in read_or_empty("/proc/thread-self/net/dev").splitlines() if names else ():
        name, _, columns = line.strip().partition(":")
        if name in names:
            numbers = columns.split()
            counts |= {f"{name} received": int(numbers[0]), f"{name} sent": int(numbers[8])}
    return counts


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
