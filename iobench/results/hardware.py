"""The parts of a client, under `system` in a result. docs/doctor.md describes each key.

None is a fact that the kernel does not state. An empty list says that there are none.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class PcieLink:
    gigatransfers_per_second: float
    lanes: int
    bytes_per_second: float  # one way, before packet overhead


@dataclass(frozen=True, kw_only=True)
class PciDevice:
    address: str
    numa_node: int | None
    max_link: PcieLink | None  # what the device itself can do
    slowest_link: PcieLink | None  # on its way to the root complex, at present speeds
    slowest_link_at: str | None
    slowest_link_at_top_speed: PcieLink | None  # once idle links have sped up


@dataclass(frozen=True, kw_only=True)
class Volume:
    """A block device that is made of others."""

    name: str
    kind: str  # partition, lvm, crypt, multipath, dm, or an md level such as raid5
    label: str | None
    missing_members: int | None
    members: list[str]


@dataclass(frozen=True, kw_only=True)
class Drive:
    name: str
    model: str | None
    firmware: str | None
    size_bytes: int | None
    transport: str | None  # of NVMe: pcie, tcp, rdma or fc
    celsius: float | None
    warning_celsius: float | None
    pci: PciDevice | None  # its own on NVMe over PCIe, otherwise its controller's


@dataclass(frozen=True, kw_only=True)
class Interface:
    name: str
    state: str | None
    loopback: bool
    bits_per_second: int | None
    mtu: int | None
    driver: str | None
    members: list[str]  # of a bond, a bridge or a VLAN
    pci: PciDevice | None


@dataclass(frozen=True, kw_only=True)
class RdmaPort:
    device: str
    port: str
    state: str | None
    link_layer: str | None
    bits_per_second: int | None
    firmware: str | None
    pci: PciDevice | None


@dataclass(frozen=True, kw_only=True)
class Gpu:
    model: str | None
    uuid: str | None
    driver: str | None
    pci: PciDevice


@dataclass(frozen=True, kw_only=True)
class CudaGpu:
    """A GPU as the CUDA driver describes it."""

    device: str
    name: str
    pci_address: str
    memory: str  # separate from the CPU's, coherent with it, or shared
    nvlink_peers: list[str] | None


@dataclass(frozen=True, kw_only=True)
class IoUring:
    works: bool
    refusal: str | None
    remedy: str | None


@dataclass(frozen=True, kw_only=True)
class Memlock:
    limit_bytes: int | None  # the hard limit, which a run raises its own to. None: there is none
    exempt: bool | None


@dataclass(frozen=True, kw_only=True)
class CopyRate:
    """A plain copy in host memory. Each byte counts once, though it is both read and written."""

    threads: int
    buffer_bytes: int  # sources and destinations together
    bytes_per_second: float | None  # None: no room for buffers larger than the caches


@dataclass(frozen=True, kw_only=True)
class GpuCopyRate:
    """From host memory to a GPU."""

    device: str
    pinned_bytes_per_second: float
    pageable_bytes_per_second: float
    pageable_threads: int = 1  # with which that rate was reached


@dataclass(frozen=True, kw_only=True)
class RequestRate:
    """Reads from the target `null:`, which cost nothing but the client's own work."""

    threads: int
    request_bytes: int
    requests_per_second: float


@dataclass(frozen=True, kw_only=True)
class CudaFacts:
    refusal: str | None  # why CUDA cannot be used
    cufile_refusal: str | None
    gpu_refusals: dict[str, str] = field(default_factory=dict)  # why single GPUs cannot, by name


@dataclass(frozen=True, kw_only=True)
class Ceilings:
    memory_copy: list[CopyRate]
    gpu_copy: list[GpuCopyRate] = field(default_factory=list)
    requests: list[RequestRate] = field(default_factory=list)
