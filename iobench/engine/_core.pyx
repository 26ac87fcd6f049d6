"""Carries a Plan into csrc/, and counts back out."""

import html
import os
from array import array
from collections import Counter
from dataclasses import replace
from itertools import accumulate

from cpython.buffer cimport PyBuffer_IsContiguous, PyObject_CheckBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER
from cpython.number cimport PyNumber_Index
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.errno cimport ENOMEM, errno
from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memset, strchr, strncmp, strpbrk, strstr
from posix.stat cimport stat, struct_stat
from posix.types cimport pid_t
from posix.unistd cimport getpid

from iobench.engine cimport csrc

from iobench.engine.loading import Item
from iobench.engine.locations import Folder, Null
from iobench.engine.plan import (
    Counts, Delete, ErrorKind, Fault, LatencyCounts, List, Listing, ObjectStat, OpenUpload, IoTotals,
    ContextLatencies, EquallyRead, SizeTotals, StepClock, Steps, ThreadFacts,
)
from iobench.errors import IobenchError, printable
from iobench.spec.sizes import SizeMix

MAX_SERVERS = 1024
CUDA_ERROR_BASE, CUFILE_ERROR_BASE = csrc.CUDA_ERROR_BASE, csrc.CUFILE_ERROR_BASE
# Whole pages, so that the slots of a copy to files stay aligned for direct I/O.
S3_SLOT_HEADROOM_BYTES = max(csrc.SLOT_HEADROOM_BYTES, os.sysconf("SC_PAGE_SIZE"))

cdef dict CHECKS = {
    "length": csrc.CHECK_LENGTH, "ends": csrc.CHECK_ENDS, "all": csrc.CHECK_EVERY_BYTE
}
cdef dict DIRECTIONS = {
    "read": csrc.PLAN_READ, "write": csrc.PLAN_WRITE, "stat": csrc.PLAN_STAT,
    "list": csrc.PLAN_LIST, "delete": csrc.PLAN_DELETE,
}


cdef check(int error):
    if error:
        raise OSError(-error, os.strerror(-error))


cdef void *allocate(size_t count, size_t size) except NULL:
    cdef void *memory = PyMem_Calloc(count, size)
    if not memory:
        raise MemoryError
    return memory


cdef const csrc.io_engine *engine_named(name) except NULL:
    if name == "io_uring":
        return &csrc.uring_engine
    return &csrc.aio_engine


include "locations.pxi"
include "counts.pxi"
include "batches.pxi"
include "loader.pxi"
include "listing.pxi"
include "settings.pxi"


cdef const void *kept_array(list kept, typecode, values) except NULL:
    cdef bytes packed = array(typecode, values).tobytes()
    kept.append(packed)
    return <const char *>packed


cdef fill_generated(csrc.object_set *into, objects, list kept):
    into.size_bytes, into.seed, into.folders = objects.largest_bytes, objects.seed, objects.folders
    if isinstance(mix := objects.size_bytes, SizeMix):
        into.cycle.length, into.cycle.class_count = len(mix.cycle), len(mix.classes)
        into.cycle.sizes = <const uint64_t *>kept_array(kept, "Q", mix.cycle)
        into.cycle.classes = <const uint8_t *>kept_array(kept, "B", mix.class_cycle)
        pages = accumulate([size // csrc.PATTERN_PAGE_BYTES for size in mix.cycle], initial=0)
        into.cycle.pages_before = <const uint64_t *>kept_array(kept, "Q", pages)
    if reduction := objects.reduction:
        into.reduction.random_bytes = reduction.random_bytes
        into.reduction.window_pages = reduction.window_pages
        into.reduction.distinct_pages = reduction.distinct_pages


cdef fill_objects(csrc.object_set *into, source, plan, list kept):
    cdef const uint64_t[::1] name_starts, sizes
    objects = source.objects
    into.request_bytes = source.request_bytes or plan.request_bytes
    into.count, into.transfers = source.count, source.transfers
    into.start_passes = source.start_passes
    if not isinstance(objects, Listing):
        fill_generated(into, objects, kept)
    if not source.count:
        return
    if isinstance(objects, Listing):
        name_starts, sizes = objects.name_starts, objects.sizes
        into.names = <bytearray>objects.names
        into.name_starts, into.sizes = &name_starts[0], &sizes[0]
    else:
        into.first, into.total = source.first, source.total or source.count


cdef fill_placement(csrc.thread_placement *into, placement, list kept):
    cdef bytes cpus = array("I", placement.cpus).tobytes()
    cdef bytes interfaces = b"".join(
        [os.fsencode(name).ljust(csrc.INTERFACE_NAME_BYTES, b"\0") for name in placement.interfaces]
    )
    kept += [cpus, interfaces]
    if interfaces:
        into.interfaces, into.distinct_interfaces = interfaces, len(set(placement.interfaces))
    into.cpus, into.cpu_count = <const unsigned *><char *>cpus, len(placement.cpus)
    into.serves, into.gpu = <bytes>placement.serves, placement.gpu or 0
    for i, address in enumerate(placement.kernels[: csrc.KERNEL_COUNT]):
        into.kernels[i] = <void *><uintptr_t>address
    if placement.destination:
        into.destination = <uint8_t *><uintptr_t>placement.destination.address
        into.destination_slots = placement.destination.slots
        into.destination_slot_bytes = placement.destination.size_bytes // into.destination_slots


cdef require_plain_copy(plan):
    if (
        plan.duration_ns or plan.training or plan.random or plan.keep_open or plan.check != "length"
        or plan.gpu_path or any([placement.destination for placement in plan.placements])
    ):
        raise ValueError("a copy is one pass, in order, through the slots alone")
    for objects in plan.sets:
        if not objects.sink or not isinstance(objects.objects, Listing):
            raise ValueError("each set of a copy needs a listing and a sink")
        if objects.transfers > objects.count:
            raise ValueError("an object is copied once")
        if objects.sink.mtimes_ns is not None and len(objects.sink.mtimes_ns) != objects.count:
            raise ValueError("each object needs its own mtime")
        if objects.sink.marks is not None and (
            len(objects.sink.marks) != objects.count
            or not objects.sink.location.route.headers_creating
        ):
            raise ValueError("each object needs its own mark, and a header to carry it")


cdef fill_training(csrc.training *into, training):
    into.gpus, into.batch, into.prefetch = training.gpus, training.batch, training.prefetch
    into.step_ns, into.steps, into.packed = training.step_ns, training.steps, training.packed
    into.first_pause = training.pauses[0] if training.pauses else 0
    if streams := training.streams:
        into.streams, into.epochs, into.packed = streams.count, streams.epochs, True
        into.step_bytes, into.ahead_bytes = streams.step_bytes, streams.ahead_bytes


cdef require_sound_streams(plan, streams):
    if not plan.threads <= streams.count <= plan.concurrency:
        raise ValueError("each thread needs a stream, and each stream a request")
    if not streams.step_bytes or streams.ahead_bytes < plan.request_bytes:
        raise ValueError("a step needs bytes, and a request needs room")
    if not any([objects.stored_bytes for objects in plan.sets]):
        raise ValueError("empty objects feed no step")


cdef fill_kv_cache(csrc.kv_cache *into, plan):
    cache = plan.kv_cache
    into.sessions, into.chunks, into.zipf_exponent = cache.sessions, cache.chunks, cache.zipf_exponent
    into.hits_per_million = round(cache.hit_share * 1e6)
    counts = {action: [objects.count for objects in plan.only(action).sets] for action in plan.actions}
    reads, writes = counts.get("read", [0]), counts.get("write", [0])
    into.stored_contexts = min(reads) * len(reads) // cache.chunks
    if not (plan.duration_ns and plan.repeats_failures) or plan.random or plan.zipf_exponent or plan.keep_open:
        raise ValueError("sessions are timed, repeat what fails, and choose their own order")
    if len(set(map(len, counts.values()))) > 1 or counts.get("stat", reads) != reads:
        raise ValueError("each direction needs a set for each target, and lookups those that are read")
    if (into.hits_per_million and not into.stored_contexts) or (cache.hit_share < 1 and not min(writes)):
        raise ValueError("hits need a whole context to read, and misses need objects to write")


cdef require_sound_partitions(plan):
    if plan.threads % plan.partitions or plan.duration_ns or plan.random or plan.actions != ["read"]:
        raise ValueError("partitions are of one pass of reads in order, and have equal threads")
    if not all([all(placement.serves) for placement in plan.placements]):
        raise ValueError("a partition's threads serve every target")


cdef fill_work(csrc.plan *into, plan):
    into.engine = engine_named(plan.engine)
    for action in plan.actions:
        into.shares[<int>DIRECTIONS[action]] = plan.shares.get(action, 1 / len(plan.actions))
    into.zipf_exponent, into.partitions = plan.zipf_exponent, plan.partitions
    into.threads, into.concurrency = plan.threads, plan.concurrency
    into.slot_bytes, into.slots = plan.slot_bytes, plan.slots
    into.duration_ns, into.timeout_ns, into.retries = plan.duration_ns, plan.timeout_ns, plan.retries
    into.outwaits_throttling, into.max_errors = plan.outwaits_throttling, plan.max_errors
    into.repeats_failures, into.skips_unreadable = plan.repeats_failures, plan.skips_unreadable
    into.ns_per_byte, into.ns_per_request = plan.ns_per_byte, plan.ns_per_request
    into.check, into.random, into.keep_open = CHECKS[plan.check], plan.random, plan.keep_open
    into.buffered, into.consume, into.samples_zeros = plan.buffered, plan.consume, plan.samples_zeros
    into.check_ends_on_device, into.register_each_slot = plan.check_ends_on_device, plan.register_each_slot
    if plan.by_cufile:
        into.device = &csrc.gpu_direct
    elif plan.gpu_path == "mapped":
        into.device = &csrc.gpu_mapped
    elif plan.gpu_path:
        into.device = &csrc.gpu_copied
    into.durable, into.fresh_passes = plan.durable, plan.fresh_passes
    into.excluded_cpu_clock = plan.excluded_cpu_clock


cdef class Load:
    """The threads and buffers of one Plan. They are made at once, and wait for `start`."""

    cdef csrc.run *run
    cdef csrc.plan plan
    cdef csrc.training training
    cdef csrc.kv_cache kv_cache
    cdef csrc.object_set *sets
    cdef object source  # owns the listings that `sets` point into
    cdef csrc.thread_placement *placements
    cdef list locations, placement_lists, completed
    cdef dict server_numbers
    cdef list stat_memory
    cdef list size_cycles
    cdef bint started

    def __cinit__(self, plan):
        cdef int error
        self.source, self.locations, self.server_numbers, self.completed = plan, [], {}, []
        self.stat_memory = []
        self.size_cycles = []
        if len({objects.size_mix for objects in plan.sets} - {None}) > 1:
            raise ValueError("the sets of a plan share one mix of sizes")
        self.plan.set_count = len(plan.sets) * (2 if plan.copies else 1)
        self.plan.sets = self.sets = <csrc.object_set *>allocate(self.plan.set_count, sizeof(csrc.object_set))
        if plan.copies:
            require_plain_copy(plan)
            for objects in plan.sets:
                self.add_sink(objects)
        for objects in plan.sets:
            self.add_set(objects, objects.location, "read" if plan.copies else plan.action_on(objects))
        self.plan.placements = self.placements = <csrc.thread_placement *>allocate(
            plan.threads, sizeof(csrc.thread_placement)
        )
        self.placement_lists = []
        for i in range(plan.threads):
            fill_placement(&self.placements[i], plan.placements[i], self.placement_lists)
        fill_work(&self.plan, plan)
        if plan.training:
            if plan.training.streams:
                require_sound_streams(plan, plan.training.streams)
            fill_training(&self.training, plan.training)
            self.plan.training = &self.training
        if plan.kv_cache:
            fill_kv_cache(&self.kv_cache, plan)
            self.plan.kv_cache = &self.kv_cache
        if plan.partitions > 1:
            require_sound_partitions(plan)
        with nogil:
            error = csrc.run_create(&self.run, &self.plan)
        check(error)

    cdef csrc.object_set *add_set(self, objects, where, action) except NULL:
        cdef csrc.object_set *into = &self.sets[len(self.locations)]
        cdef Location location
        plan = self.source
        fill_objects(into, objects.folders if action == "list" else objects, plan, self.size_cycles)
        into.direction = DIRECTIONS[action]
        if isinstance(where, Folder):
            # One side of a copy may lack direct I/O while the other has it.
            location = FolderLocation(where, plan.buffered or (plan.copies and where.no_direct_io))
            into.protocol = &csrc.file_metadata_protocol if objects.metadata else &csrc.file_protocol
        elif isinstance(where, Null):
            location, into.protocol = Location(), &csrc.null_protocol
        else:
            location = BucketLocation(where, self.server_numbers)
            into.protocol = &csrc.s3_protocol
            self.plan.servers, self.plan.slot_headroom_bytes = MAX_SERVERS, S3_SLOT_HEADROOM_BYTES
        self.locations.append(location)
        into.location = location.pointer
        if objects.metadata:
            self.describe_metadata(into, objects)
        return into

    cdef describe_metadata(self, csrc.object_set *into, objects):
        plan, wanted = self.source, objects.metadata
        if into.protocol == &csrc.null_protocol or objects.write or plan.copies or plan.training:
            raise ValueError("metadata is only of files or S3, and no part of a copy or of training")
        into.request_bytes = 0
        if isinstance(wanted, Delete):
            if into.names or (wanted.stocked is None and into.transfers > into.count):
                raise ValueError("only generated objects are deleted, and only once")
            if not 1 <= wanted.batch <= (1000 if into.protocol == &csrc.s3_protocol else 1):
                raise ValueError("only S3 deletes in batches, of up to 1,000")
            into.batch, into.batched_objects = wanted.batch, into.count
            into.cycle.length = into.cycle.class_count = 0  # a batch has no one size
            if wanted.stocked is None:
                into.batched_objects = into.transfers
                into.count = into.transfers = objects.requests(0)
            else:
                self.share_stock(into, objects)
        elif not isinstance(wanted, List) and wanted.keeps_answers:
            self.keep_answers(into, wanted)

    cdef share_stock(self, csrc.object_set *into, objects):
        plan = self.source
        if into.batch > 1 or objects.metadata.stocked > into.count:
            raise ValueError("a mix deletes one object at a time, and only among its own")
        into.stock = csrc.stock_create(into.count, objects.metadata.stocked)
        if not into.stock:
            raise MemoryError
        for i, other in enumerate(plan.sets[: into - self.sets]):
            if plan.action_on(other) == "write" and other.objects == objects.objects:
                if (other.count, other.first) != (objects.count, objects.first) or (
                    other.largest_bytes > self.sets[i].request_bytes
                ):
                    raise ValueError("a mix writes the objects that it deletes, and writes them whole")
                self.sets[i].stock = into.stock

    cdef keep_answers(self, csrc.object_set *into, wanted):
        cdef bytearray answers = bytearray(into.count * sizeof(csrc.object_stat))
        if into.protocol != &csrc.s3_protocol or self.source.duration_ns or into.transfers > into.count:
            raise ValueError("answers are kept only of one pass over S3")
        self.stat_memory.append(answers)
        into.stats = <csrc.object_stat *><char *>answers
        if wanted.header:
            into.stat_field = <bytes>wanted.header

    cdef add_sink(self, objects):
        cdef csrc.object_set *into = self.add_set(objects, objects.sink.location, "write")
        cdef bytearray completed = bytearray(objects.count)
        self.completed.append(completed)
        into.source, into.completed = into + len(self.source.sets), <uint8_t *><char *>completed
        if isinstance(objects.sink.location, Folder):
            (<FolderLocation>self.locations[-1]).receive_copies(objects.sink)
        else:
            (<BucketLocation?>self.locations[-1]).receive_copies(objects.sink)

    def __dealloc__(self):
        if self.run:
            csrc.run_destroy(self.run)
        for i in range(self.plan.set_count if self.sets else 0):
            if self.sets[i].direction == csrc.PLAN_DELETE:
                csrc.stock_destroy(self.sets[i].stock)
        PyMem_Free(self.sets)
        PyMem_Free(self.placements)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        cdef csrc.run *run = self.live()
        cdef bint destroyed
        with nogil:
            destroyed = csrc.run_destroy(run)
        self.run = NULL
        if not destroyed:
            return  # the kernel may yet write to the buffers, so all of it stays
        self.locations.clear()
        if self.started:
            Py_DECREF(self)

    cdef csrc.run *live(self) except NULL:
        if not self.run:
            raise ValueError("the load is closed")
        return self.run

    def start(self):
        csrc.run_start(self.live())
        Py_INCREF(self)  # until the threads are known to be done with the plan
        self.started = True

    def wait(self, double seconds):
        cdef csrc.run *run = self.live()
        cdef bint finished
        for location in self.locations:
            location.refresh()
        with nogil:
            finished = csrc.run_wait(run, <uint64_t>(seconds * 1e9))
        return finished

    def halt(self):
        csrc.run_halt(self.live())

    def halted(self):
        return csrc.run_halted(self.live())

    def progress(self):
        cdef csrc.progress progress = csrc.run_progress(self.live())
        return progress.bytes, progress.requests

    def counts_so_far(self, action):
        return counts_so_far(self.live(), &self.plan, DIRECTIONS[action])

    def errors(self):
        return csrc.run_progress(self.live()).errors

    def oldest_tick_ns(self):
        return csrc.run_oldest_tick_ns(self.live())

    def elapsed_ns(self):
        return csrc.run_elapsed_ns(self.live())

    def step_clock(self):
        cdef csrc.step_counters steps = csrc.run_steps(self.live())
        cdef csrc.progress read = csrc.run_progress(self.live())
        return StepClock(steps.steps, steps.last_end_ns, steps.stall_ns, read.bytes, read.requests, read.latency_ns)

    def resume_steps(self, uint64_t resumed_ns, uint64_t next_pause):
        if not self.plan.training:
            raise ValueError("the load has no steps")
        csrc.run_resume_steps(self.live(), resumed_ns, next_pause)

    def stalled_ns(self):
        return csrc.run_stalled_ns(self.live())

    def threads(self):
        return [
            ThreadFacts(**<dict>csrc.run_thread_facts(self.live(), thread))
            for thread in range(self.plan.threads)
        ]

    def stats(self, unsigned target):
        if target >= self.plan.set_count or not self.sets[target].stats:
            raise ValueError("the set keeps no answers")
        cdef const csrc.object_stat *stats = self.sets[target].stats
        return [
            ObjectStat(stats[i].size_bytes, text_of(stats[i].field)) if stats[i].found else None
            for i in range(self.sets[target].count)
        ]

    def counts(self, action=None):
        if self.completed and action is None:
            return counts_of_copy(self.counts("read"), self.counts("write"))
        sets = [
            i for i in range(self.plan.set_count)
            if action is None or DIRECTIONS[action] == self.sets[i].direction
        ]
        reached = set().union(*[(<Location>self.locations[i]).servers for i in sets])
        counts = counts_of(self.live(), &self.plan, sets, list(self.server_numbers), reached)
        return replace(counts, completed=list(map(bytes, self.completed)))


def uring_error():
    cdef int error
    with nogil:
        error = csrc.uring_probe()
    return -error


def has_crc_instructions():
    return bool(csrc.crc_best_method())


def buffer_bytes(unsigned threads, unsigned slots, size_t slot_bytes):
    return csrc.run_buffer_bytes(threads, slots, slot_bytes)


def direct_alignment(int fd):
    cdef long alignment
    with nogil:  # it may wait for a server
        alignment = csrc.file_direct_alignment(fd)
    return None if alignment < 0 else alignment


def sync_filesystem(int fd):
    cdef int error
    with nogil:
        error = -errno if csrc.syncfs(fd) else 0
    check(error)


cdef csrc.contents contents_of(objects, uint64_t index):
    cdef csrc.object_set described
    cdef list kept = []
    memset(&described, 0, sizeof(described))
    fill_generated(&described, objects, kept)
    return csrc.object_contents(&described, index, csrc.object_origin(&described, index, 0))


def make_data(uint8_t[::1] into, objects, uint64_t index, uint64_t offset):
    cdef csrc.contents contents = contents_of(objects, index)
    if len(into):
        csrc.contents_make(&contents, &into[0], len(into), offset)


def first_wrong_byte(const uint8_t[::1] data, objects, uint64_t index, uint64_t offset):
    cdef csrc.contents contents = contents_of(objects, index)
    cdef size_t length = len(data)
    cdef size_t right = csrc.contents_check(&contents, &data[0], length, offset) if length else 0
    return None if right == length else right
