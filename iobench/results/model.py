"""result.json, format 1. docs/results.md describes each key."""

from dataclasses import dataclass, field
from typing import Literal

from iobench.results.hardware import (
    Ceilings,
    CudaFacts,
    CudaGpu,
    Drive,
    Gpu,
    Interface,
    IoUring,
    Memlock,
    RdmaPort,
    Volume,
)
from iobench.results.staging import Staging
from iobench.results.workloads import Checkpointing, Training
from iobench.spec.names import NULL_TARGET
from iobench.spec.ops import op_named

FORMAT = 1
Status = Literal["ok", "failed", "interrupted"]
Phase = Literal["measure", "dataset", "read-back", "warm-up", "search"]


@dataclass(frozen=True, kw_only=True)
class Pace:
    """An offered load, in one unit or the other."""

    bytes_per_second: float | None = None
    requests_per_second: float | None = None


@dataclass(frozen=True, kw_only=True)
class Requested:
    """A workload's settings as they were asked for. None: left to iobench."""

    objects: int | None
    size: int | None
    request_size: int | None
    concurrency: int | Literal["auto"]
    threads: int | None
    duration: float | None
    warmup: float
    order: str
    rate: Pace | None
    device: str
    memory_path: str | None
    nodes: int
    engine: str
    verify: bool
    fsync: bool | None
    working_set: int | None
    existing: bool
    sign_payload: bool
    headers: list[str]
    reads: float | None = None  # of `mixed`
    workload: str | None = None
    gpu_model: str | None = None
    gpus: int | Literal["auto"] | None = None
    batch: int | None = None
    step_time: float | None = None
    prefetch: int | None = None
    model: str | None = None
    tier: Literal["source", "destination"] | None = None  # of `stage --compare-tiers`


@dataclass(frozen=True, kw_only=True)
class Histogram:
    values: list[int]  # the middle of each bucket that is not empty
    counts: list[int]


@dataclass(frozen=True, kw_only=True)
class Latency:
    """In nanoseconds. All are None when no request succeeded."""

    min: int | None = None
    mean: float | None = None
    p50: int | None = None
    p90: int | None = None
    p99: int | None = None
    p999: int | None = None
    max: int | None = None
    histogram: Histogram


@dataclass(frozen=True, kw_only=True)
class Timeline:
    interval_seconds: float
    bytes: list[int]
    requests: list[int]


@dataclass(frozen=True, kw_only=True)
class NodeShare:
    host: str
    bytes: int
    seconds: float
    cpu_seconds: float
    objects: int | None = None
    requests: int | None = None
    threads: int | None = None
    mean_latency_ns: float | None = None
    p99_ns: int | None = None
    gpu_utilization: float | None = None


@dataclass(frozen=True, kw_only=True)
class TargetShare:
    target: str
    objects: int
    requests: int
    bytes: int
    seconds: float
    bytes_per_second: float
    mean_latency_ns: float | None


@dataclass(frozen=True, kw_only=True)
class AddressShare:
    address: str
    requests: int
    bytes: int
    retries: int
    mean_latency_ns: float | None


@dataclass(frozen=True, kw_only=True)
class EndpointShare:
    endpoint: str
    requests: int
    bytes: int
    seconds: float
    bytes_per_second: float
    retries: int
    mean_latency_ns: float | None
    per_address: list[AddressShare]


@dataclass(frozen=True, kw_only=True)
class GpuShare:
    device: str
    name: str
    requests: int
    bytes: int
    seconds: float
    bytes_per_second: float
    mean_latency_ns: float | None


@dataclass(frozen=True, kw_only=True)
class DirectProof:
    path: Literal["direct", "gpu-bounce", "compat", "unverified"]
    counts: dict[str, int]  # cuFile's own, over the run


@dataclass(frozen=True, kw_only=True)
class Failure:
    cause: str
    object: str | None
    offset: int | None
    message: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class Probe:
    """One step of `--concurrency auto`."""

    concurrency: int
    bytes_per_second: float
    requests_per_second: float


@dataclass(frozen=True, kw_only=True)
class Evidence:
    device_bytes: int | None
    device_bytes_expected: int | None
    memory_targets: list[str]
    times_read: float | None
    cache_size: int
    mean_in_flight: float
    device_mean_in_flight: float | None
    worker_busy: list[float]
    cpus: float
    machine_cpu_seconds: float | None
    softirq_seconds: float | None
    steal_seconds: float | None
    opens: int
    throttled: int
    resent: int
    buffer_bytes: int
    huge_page_bytes: int
    huge_pages: bool
    pinned: bool
    pin_refusal: str | None
    gpu_buffer_bytes: int | None
    cuda_pin_refusal: str | None
    cufile: DirectProof | None
    consumed: bool
    registered_files: bool
    ring_flags: list[str]
    io_uring_refusal: str | None
    checked_on_gpu: bool = False


@dataclass(frozen=True, kw_only=True)
class RunWarning:
    code: str
    message: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class Run:
    """One measurement."""

    op: str
    phase: Phase
    status: Status
    started: str
    repeat: int
    requested: Requested

    targets: list[str]
    size: int | None
    request_size: int
    concurrency: int
    threads: int
    nodes: int
    device: str
    memory_path: str
    copies_per_byte: int
    engine: str
    order: str
    rate: Pace | None
    fsync: bool | None
    tls: bool | None
    signed_payload: bool | None
    unsent_requests: int | None
    verify: str | None
    working_set: int
    passes: float
    overwritten_bytes: int | None

    objects: int
    requests: int
    bytes: int
    seconds: float
    bytes_per_second: float
    requests_per_second: float
    cpu_seconds: float
    data_cpu_seconds: float | None
    errors: int
    retries: int
    failures: list[Failure]
    latency_ns: Latency
    ttfb_ns: Latency | None
    timeline: Timeline
    per_node: list[NodeShare]
    per_target: list[TargetShare]
    per_endpoint: list[EndpointShare]
    per_gpu: list[GpuShare]
    machines: int = 1  # that the nodes ran on
    sharing: Literal["shared", "local"] | None = None  # of the targets, among several nodes
    steady_bytes_per_second: float | None = None  # while every node was busy
    scaling_efficiency: float | None = None  # per node, against the fewest nodes of this repeat
    concurrency_search: list[Probe] = field(default_factory=list)
    gpus: int | None = None  # emulated, on each node
    gpu_utilization: float | None = None
    samples_per_second: float | None = None
    training: Training | None = None
    checkpoint: Checkpointing | None = None
    staging: Staging | None = None
    evidence: Evidence
    warnings: list[RunWarning] = field(default_factory=list)

    def warns(self, code: str) -> bool:
        return any(warning.code == code for warning in self.warnings)

    @property
    def left_a_backlog(self) -> bool:
        """Whether a paced run ended with so much unsent that its latencies are too kind."""
        return (self.unsent_requests or 0) > max(
            self.concurrency * self.nodes, self.requests / 1000
        )

    @property
    def by_node(self) -> dict[str, NodeShare]:
        alike = len({share.host for share in self.per_node}) < len(self.per_node)
        return {
            share.host + (f" (rank {rank})" if alike else ""): share
            for rank, share in enumerate(self.per_node)
        }

    @property
    def writes(self) -> bool:
        return op_named(self.op).writes

    @property
    def is_plain(self) -> bool:
        """A GET or PUT that had the target to itself."""
        return op_named(self.op).plain and not (self.requested.reads or self.requested.tier)

    @property
    def has_no_storage(self) -> bool:
        return self.targets == [NULL_TARGET]

    @property
    def title(self) -> str:
        title = f"{'mixed ' if self.requested.reads else ''}{op_named(self.op).title}"
        return title + (" without storage" if self.has_no_storage else "")

    @property
    def asked_for(self) -> bool:
        """False for a run that only serves another, such as writing the dataset."""
        return self.phase == "measure"


@dataclass(frozen=True, kw_only=True)
class TargetFacts:
    target: str
    filesystem: str | None = None
    block_device: str | None = None
    endpoints: list[str] = field(default_factory=list)
    region: str | None = None
    server: str | None = None
    size_bytes: int | None = None
    free_bytes: int | None = None
    fill: float | None = None
    volumes: list[Volume] = field(default_factory=list)
    drives: list[Drive] | None = None
    addresses: list[str] = field(default_factory=list)
    interfaces: list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class System:
    host: str
    kernel: str
    architecture: str
    cpu_model: str | None
    cpus: float
    memory_bytes: int
    python: str
    targets: list[TargetFacts]
    io_uring: IoUring | None = None
    memlock: Memlock | None = None
    transparent_huge_pages: str | None = None
    network: list[Interface] | None = None
    rdma: list[RdmaPort] | None = None
    gpus: list[Gpu] | None = None
    nvidia_driver: str | None = None
    nvidia_fs_loaded: bool | None = None
    cuda_gpus: list[CudaGpu] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    requirement: str
    met: bool
    detail: str


@dataclass(kw_only=True)
class Result:
    """All that one command measured."""

    format: int = FORMAT
    iobench: str
    command: str
    label: str | None
    notes: dict[str, str]
    system: System
    clients: list[System] = field(default_factory=list)  # every node, where there are several
    mpi: str | None = None
    ceilings: Ceilings | None = None  # of the first node; only `suite` measures them
    cuda: CudaFacts | None = None
    compare_gpus: bool = False  # its report projects the training runs onto other GPUs
    plan: list[str] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    requirements: list[Verdict] = field(default_factory=list)
