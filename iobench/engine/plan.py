"""What the engine is told, and what it answers. The fields are described in csrc/core/plan.h."""

from array import array
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Literal, NamedTuple

from iobench.engine.locations import Bucket, Folder, Location, Server
from iobench.spec import sizes
from iobench.spec.reduction import PLAIN, Ratios, Reduction
from iobench.spec.sizes import Size, SizeMix

Action = Literal["read", "write", "stat", "list", "delete"]
PAGE_KEYS = 1000  # that a request of a listing gets from S3, and about as many from a folder


def requests_in(object_bytes: int, request_bytes: int) -> int:
    """Return the requests that an object takes. Even an empty one takes one."""
    return -(-object_bytes // request_bytes) if object_bytes else 1


@dataclass
class Listing:
    """Names and sizes of existing objects, packed so that millions of them stay small."""

    names: bytearray = field(default_factory=bytearray)
    name_starts: "array[int]" = field(default_factory=lambda: array("Q"))
    sizes: "array[int]" = field(default_factory=lambda: array("Q"))
    total_bytes: int = 0
    largest_bytes: int = 0

    @classmethod
    def of(cls, sizes: Mapping[bytes, int]) -> "Listing":
        listing = cls()
        for name, size in sizes.items():
            listing.add(name, size)
        return listing

    def add(self, name: bytes, size_bytes: int) -> None:
        self.name_starts.append(len(self.names))
        self.names += name + b"\0"
        self.sizes.append(size_bytes)
        self.total_bytes += size_bytes
        self.largest_bytes = max(self.largest_bytes, size_bytes)

    def name(self, index: int) -> bytes:
        start = self.name_starts[index]
        return bytes(self.names[start : self.names.index(0, start)])


@dataclass(frozen=True)
class Generated:
    """Objects whose names and bytes are computed."""

    size_bytes: Size
    seed: int
    folders: int
    reduction: Reduction | None = None

    @property
    def largest_bytes(self) -> int:
        return sizes.largest(self.size_bytes)

    def name(self, index: int) -> bytes:
        return b"%02x/%010d" % (index % self.folders, index)


Support = Literal["honoured", "ignored", "refused"]


@dataclass(frozen=True)
class IfNoneMatch:
    """What a store does with that header. Unless it is honoured, a HEAD goes before each write."""

    whole: Support = "honoured"
    multipart: Support = "honoured"

    @property
    def lacking(self) -> list[str]:
        return [kind for kind, support in vars(self).items() if support != "honoured"]


@dataclass(frozen=True)
class Sink:
    """Where a listed set is copied to, under the same names."""

    location: Folder | Bucket
    # For a Folder: one on the same mount, which holds each copy until it is whole.
    partial_fd: int = -1
    mtimes_ns: "array[int] | None" = None  # for a Folder: each copy's mark, of type "q"
    # For a Bucket: a number of type "q" for each copy, which is appended to the value of the last
    # creating header as 16 hex digits.
    marks: "array[int] | None" = None
    if_none_match: IfNoneMatch = field(default_factory=IfNoneMatch)  # for a Bucket


@dataclass(frozen=True)
class Stat:
    """Asks for each object's size with one HEAD or statx, and checks it."""

    action: ClassVar[Action] = "stat"
    keeps_answers: bool = False  # of S3, for `Load.stats`. A missing object is then no error
    header: bytes = b""  # the lower-case name of one to keep


@dataclass(frozen=True)
class List:
    """Lists folders or prefixes, and checks the count of each."""

    action: ClassVar[Action] = "list"
    folders: Listing  # each with the count of its objects in place of a size


@dataclass(frozen=True)
class Delete:
    """Deletes objects. They must be generated ones."""

    action: ClassVar[Action] = "delete"
    batch: int = 1
    # In a mix: how many of them exist at the start. An earlier set of the plan that writes the same
    # objects brings more, and one is deleted only once it is whole.
    stocked: int | None = None


Metadata = Stat | List | Delete


class ObjectStat(NamedTuple):
    size_bytes: int
    header: str  # empty if the object lacks it, or if it is too long to be kept


@dataclass(frozen=True)
class ObjectSet:
    """One target's objects."""

    location: Location
    objects: Generated | Listing
    count: int
    transfers: int
    start_passes: float = 0.0
    # Where nodes share generated objects: this one's begin at `first`, and wrap at `total`.
    first: int = 0
    total: int = 0
    # These two replace the plan's own values, in a mix or a copy.
    write: bool | None = None
    request_bytes: int = 0
    sink: Sink | None = None  # all the sets of a plan have one, or none does
    metadata: Metadata | None = None  # in place of reading or writing

    @property
    def folders(self) -> "ObjectSet":
        """Return the set that the engine works through in order to list this one."""
        assert isinstance(self.metadata, List)
        count = len(self.metadata.folders.sizes)
        return ObjectSet(self.location, self.metadata.folders, count, count, self.start_passes)

    def name(self, index: int) -> bytes:
        return self.objects.name(self._number(index))

    def size_of(self, index: int) -> int:
        if isinstance(self.objects, Listing):
            return self.objects.sizes[index]
        return sizes.of_object(self.objects.size_bytes, self._number(index))

    def _number(self, index: int) -> int:
        return (self.first + index) % (self.total or self.count)

    @property
    def locations(self) -> list[Location]:
        """Return the objects' location, followed by that of their copies if they are copied."""
        return [self.location, self.sink.location] if self.sink else [self.location]

    @property
    def size_mix(self) -> SizeMix | None:
        size = self.objects.size_bytes if isinstance(self.objects, Generated) else None
        return size if isinstance(size, SizeMix) else None

    @property
    def ratios(self) -> Ratios:
        reduction = self.objects.reduction if isinstance(self.objects, Generated) else None
        return reduction.ratios if reduction else PLAIN

    def _sum_over(self, size: Size, transfers: int, each: Callable[[int], int] = int) -> int:
        """Sum a function of the size over the first transfers of generated objects."""

        def of_first(count: int) -> int:
            end = min(self.first + count, self.total or self.count)
            bounds = end, self.first + count - end, self.first
            below_end, wrapped, below_first = (sizes.total(size, n, each=each) for n in bounds)
            return below_end + wrapped - below_first

        passes, rest = divmod(transfers, self.count or 1)
        return passes * of_first(self.count) + of_first(rest)

    @property
    def stored_bytes(self) -> int:
        if isinstance(self.objects, Generated):
            return self._sum_over(self.objects.size_bytes, self.count)
        return self.objects.total_bytes

    @property
    def transferred_bytes(self) -> int:
        if self.size_mix and not self.metadata:
            return self._sum_over(self.size_mix, self.transfers)
        return 0 if self.metadata else self.stored_bytes * self.transfers // (self.count or 1)

    @property
    def largest_bytes(self) -> int:
        return self.objects.largest_bytes

    def requests(self, request_bytes: int) -> int:
        """Return the number of requests that it takes to make every transfer."""
        match self.metadata:
            case List(folders):  # an estimate, since the storage decides what a page holds
                return sum(requests_in(count, PAGE_KEYS) for count in folders.sizes)
            case Delete(batch):
                return -(-self.transfers // batch)
            case Stat():
                return self.transfers
        request_bytes = self.request_bytes or request_bytes
        if isinstance(self.objects, Generated):
            parts = partial(requests_in, request_bytes=request_bytes)
            return self._sum_over(self.objects.size_bytes, self.transfers, parts)
        return sum(requests_in(size, request_bytes) for size in self.objects.sizes)


@dataclass(frozen=True)
class Destination:
    address: int
    size_bytes: int
    slots: int
    owner: object  # keeps the memory alive


@dataclass(frozen=True)
class ThreadPlacement:
    destination: Destination | None
    gpu: int | None
    kernels: tuple[int, ...]
    serves: bytes  # a flag for each set, of whether this thread works on it
    cpus: tuple[int, ...]
    interfaces: tuple[str, ...] = ()  # one for each of its requests in flight, or none for any


@dataclass(frozen=True)
class Streams:
    """Objects that hold many samples are read in order, `count` at a time."""

    count: int
    step_bytes: int
    ahead_bytes: int
    epochs: int = 0


@dataclass(frozen=True)
class TrainingPlan:
    gpus: int
    batch: int
    step_ns: int
    prefetch: int
    steps: int = 0  # 0: for the plan's duration
    packed: bool = False  # each request is a sample; otherwise each object is
    streams: Streams | None = None
    # The counts of steps at which the clock pauses. `Load.resume_steps` is told each but the first.
    pauses: tuple[int, ...] = ()


@dataclass(frozen=True)
class KvCachePlan:
    sessions: int
    chunks: int  # in a context
    hit_share: float
    zipf_exponent: float


@dataclass(frozen=True)
class Plan:
    protocol: str
    engine: str
    write: bool
    sets: tuple[ObjectSet, ...]
    threads: int
    concurrency: int
    request_bytes: int
    slot_bytes: int
    slots: int
    placements: tuple[ThreadPlacement, ...]
    gpu_path: str | None
    consume: bool
    buffered: bool
    duration_ns: int
    timeout_ns: int
    retries: int
    ns_per_byte: float
    ns_per_request: float
    check: Literal["length", "ends", "all"]
    random: bool
    keep_open: bool
    durable: bool
    fresh_passes: bool
    outwaits_throttling: bool = False
    zipf_exponent: float = 0.0
    max_errors: int = 0
    repeats_failures: bool = False
    skips_unreadable: bool = False
    samples_zeros: bool = False
    check_ends_on_device: bool = False
    register_each_slot: bool = False
    excluded_cpu_clock: int = 0
    training: TrainingPlan | None = None
    kv_cache: KvCachePlan | None = None
    partitions: int = 1
    shares: Mapping[Action, float] = field(default_factory=dict)  # of a mix's requests; or equal

    def action_on(self, objects: ObjectSet) -> Action:
        if objects.metadata:
            return objects.metadata.action
        return "write" if (self.write if objects.write is None else objects.write) else "read"

    @property
    def actions(self) -> list[Action]:
        """Return what is done to the sets, in their order. Only a mix has several actions."""
        return list(dict.fromkeys(map(self.action_on, self.sets)))

    @property
    def by_cufile(self) -> bool:
        return self.gpu_path in ("direct", "compat")

    @property
    def copies(self) -> bool:
        return self.sets[0].sink is not None

    def only(self, action: Action) -> "Plan":
        """Return the part of the plan that `Load.counts(action)` is about."""
        write = action == "write"
        if self.copies:
            return self._side_of_copy(write=write)
        chosen = [i for i, objects in enumerate(self.sets) if self.action_on(objects) == action]
        sets = tuple(self.sets[i] for i in chosen)
        return replace(
            self,
            write=write,
            sets=sets,
            request_bytes=max((s.request_bytes for s in sets), default=0) or self.request_bytes,
            placements=tuple(
                replace(placement, serves=bytes(placement.serves[i] for i in chosen))
                for placement in self.placements
            ),
        )

    def _side_of_copy(self, *, write: bool) -> "Plan":
        sets = tuple(
            replace(s, location=s.sink.location if write and s.sink else s.location, sink=None)
            for s in self.sets
        )
        return replace(
            self,
            protocol=sets[0].location.protocol,
            write=write,
            sets=sets,
            request_bytes=self.request_bytes if write else min(self.request_bytes, self.slot_bytes),
        )


@dataclass(frozen=True)
class IoTotals:
    bytes: int
    requests: int
    objects: int
    first_pass_objects: int
    in_flight_ns: int
    elapsed_ns: int
    retries: int
    block_bytes: int
    sampled_bytes: int
    zero_bytes: int
    passes_claimed: float = 0.0


@dataclass(frozen=True)
class ThreadFacts:
    buffer_address: int
    buffer_bytes: int
    ring_flags: int
    registered_files: bool
    pinned: bool
    pin_error: int
    loop_error: int
    device_pin_error: int
    busy_ns: int


@dataclass(frozen=True)
class Fault:
    cause: str
    error_number: int
    target: int
    object: int
    offset: int
    server: Server | None
    status: int
    code: str
    request_id: str
    detail: str
    write: bool = False  # in a copy: whether it was the sink that failed
    halts: bool = True  # the run could not go on after it
    message: str = field(default="", repr=False)  # the server's, as XML; it may quote a secret


class ErrorKind(NamedTuple):
    cause: str
    error_number: int
    status: int


@dataclass(frozen=True)
class OpenUpload:
    target: int
    object: int
    id: str


@dataclass(frozen=True)
class LatencyCounts:
    min: int
    max: int
    sum: float
    counts: dict[int, int]  # by the middle of the bucket, ascending


class ContextLatencies(NamedTuple):
    """The time until all of a context's chunks were looked up, read, or written."""

    lookup: LatencyCounts
    restore: LatencyCounts  # which includes the lookups
    store: LatencyCounts


@dataclass(frozen=True)
class SizeTotals:
    bytes: int
    requests: int
    objects: int
    latency: LatencyCounts


class EquallyRead(NamedTuple):
    """Objects or blocks that a Zipf order drew equally often."""

    number: int
    bytes: int


@dataclass(frozen=True)
class Steps:
    """Compute and stall fill the time from the first step's end to the last one's."""

    steps: int
    compute_ns: int
    stall_ns: int
    first_end_ns: int  # from the start of the run
    last_end_ns: int  # computed, so it may lie after the last read
    samples_read: int  # with those that were read ahead


class StepClock(NamedTuple):
    """How far a training run has come."""

    steps: int
    last_end_ns: int
    stall_ns: int
    bytes: int
    requests: int
    latency_ns: int  # of those requests together


@dataclass(frozen=True)
class Counts:
    target_totals: list[IoTotals]
    cpu_ns: int
    making_ns: int
    thread_totals: list[IoTotals]
    servers: dict[Server, IoTotals]
    open_uploads: list[OpenUpload]
    opens: int
    throttled: int
    resent: int
    abandoned: int
    errors: int
    errors_by_kind: Counter[ErrorKind]  # past 32 kinds, it lacks some of the errors
    skipped: int  # objects of a copy whose source could not be read
    later_pass_bytes: int
    faults: list[Fault]
    latency: LatencyCounts
    first_byte: LatencyCounts
    interval_ns: int
    interval_bytes: list[int]
    interval_requests: list[int]
    interval_errors: list[int]
    training: Steps | None = None
    contexts: ContextLatencies | None = None
    unconfirmed_checksums: int = 0
    by_reads: dict[int, EquallyRead] = field(default_factory=dict)  # in a Zipf order
    by_size: list[SizeTotals] = field(default_factory=list)  # for each class of a mix of sizes
    # Of a copy: for each set, a byte for each object, which is 1 if it has its final name.
    completed: list[bytes] = field(default_factory=list)
