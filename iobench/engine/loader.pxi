# The threads that fill a caller's arrays, a batch at a time.

cdef uint64_t SIGNALS_EVERY_NS = 100_000_000
cdef uint64_t S3_PART_BYTES = 8 << 20


class LoaderError(OSError):
    pass


cdef class Loader:
    cdef csrc.loader *loader
    cdef csrc.plan plan
    cdef csrc.object_set objects
    cdef csrc.thread_placement *placements
    cdef BucketLocation location
    cdef dict server_numbers
    cdef pid_t pid
    cdef readonly int device_pin_error

    def __cinit__(self, plan):
        self.pid, self.server_numbers = getpid(), {}
        self.plan.sets, self.plan.set_count = &self.objects, 1
        self.objects.protocol = &csrc.batch_file_protocol
        self.objects.request_bytes = plan.slot_bytes
        if plan.bucket:
            self.location = BucketLocation(plan.bucket, self.server_numbers)
            self.objects.protocol, self.objects.location = &csrc.s3_protocol, self.location.pointer
            self.objects.request_bytes, self.plan.servers = S3_PART_BYTES, MAX_SERVERS
        self.plan.placements = self.placements = <csrc.thread_placement *>allocate(
            plan.threads, sizeof(csrc.thread_placement)
        )
        for i in range(plan.threads):
            self.placements[i].serves, self.placements[i].gpu = <const uint8_t *>b"\1", plan.gpu or 0
        if plan.gpu is not None:
            self.plan.device = &csrc.gpu_copied
        self.plan.engine = engine_named(plan.engine)
        self.plan.threads = plan.threads
        self.plan.concurrency = self.plan.slots = plan.concurrency
        self.plan.slot_bytes, self.plan.slot_headroom_bytes = plan.slot_bytes, csrc.SLOT_HEADROOM_BYTES
        self.plan.timeout_ns, self.plan.retries = plan.timeout_ns, plan.retries
        self.plan.outwaits_throttling = plan.outwaits_throttling
        self.loader = csrc.loader_create(&self.plan)
        if not self.loader:
            raise LoaderError(ENOMEM, os.strerror(ENOMEM))

    cdef void destroy(self) noexcept:
        cdef csrc.loader *loader = self.loader
        self.loader = NULL
        # A forked child has neither the threads nor the slots, and may have reused their addresses.
        if loader and self.pid == getpid():
            with nogil:
                csrc.loader_destroy(loader)

    def __dealloc__(self):
        self.destroy()
        PyMem_Free(self.placements)

    def close(self):
        self.destroy()

    cdef require_usable(self):
        if not self.loader or self.pid != getpid():
            raise ValueError("the loader is closed, or is another process's")

    cdef refresh(self):
        # A signal handler may fork wherever Python runs, and the child has none of the threads.
        self.require_usable()
        if self.location is not None:
            self.location.feed.refresh()
            self.location.refresh()
            self.require_usable()

    cdef csrc.batch_outcome run_batch(self, Batch batch) except *:
        cdef csrc.batch_outcome outcome
        cdef bint over = False
        with nogil:
            csrc.loader_start(self.loader, batch.items, batch.count)
            if csrc.loader_wait(self.loader, SIGNALS_EVERY_NS):
                return csrc.loader_finish(self.loader)
        try:
            while not over:
                PyErr_CheckSignals()
                self.refresh()
                with nogil:
                    over = csrc.loader_wait(self.loader, SIGNALS_EVERY_NS)
        finally:
            if self.pid == getpid():
                with nogil:
                    if not over:  # no signal ends this wait: the arrays are still being written
                        csrc.loader_halt(self.loader)
                        while not csrc.loader_wait(self.loader, SIGNALS_EVERY_NS):
                            pass
                    outcome = csrc.loader_finish(self.loader)
        return outcome

    def read(self, Batch batch not None, list counts not None):
        self.refresh()
        cdef csrc.batch_outcome outcome = self.run_batch(batch)
        self.device_pin_error = outcome.device_pin_error
        if outcome.error:
            raise LoaderError(-outcome.error, os.strerror(-outcome.error))
        if outcome.failed:
            return fault_of(&outcome.failure, &self.plan, [0], list(self.server_numbers))
        for i in range(batch.count):
            counts[batch.positions[i]] = batch.items[i].size_bytes
        return None
