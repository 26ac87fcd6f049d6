from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t

cdef extern from "data/contents.h" nogil:
    enum:
        PATTERN_PAGE_BYTES
    struct reduction:
        uint64_t random_bytes, window_pages, distinct_pages
    struct contents:
        pass
    void contents_make(const contents *, uint8_t *bytes, size_t length, uint64_t offset)
    size_t contents_check(const contents *, const uint8_t *bytes, size_t length, uint64_t offset)

cdef extern from "io/io.h" nogil:
    struct io_engine:
        pass
    const io_engine uring_engine, aio_engine
    int uring_probe()

cdef extern from "file/file.h" nogil:
    struct protocol:
        pass
    struct folder:
        int fd
        uint64_t block_bytes, device_block_bytes
        bint remote, synchronous, sync_names, buffered, follows_links
        int partial_fd
        const int64_t *mtimes_ns
    const protocol file_protocol, file_metadata_protocol
    int64_t file_direct_alignment(int fd)

cdef extern from "null/null.h":
    const protocol null_protocol

cdef extern from "gpu/gpu.h":
    enum:
        CUDA_ERROR_BASE, CUFILE_ERROR_BASE
    struct device:
        pass
    const device gpu_copied, gpu_mapped, gpu_direct

cdef extern from "core/stock.h":
    struct stock:
        pass
    stock *stock_create(uint64_t count, uint64_t stocked)
    void stock_destroy(stock *)

cdef extern from "core/plan.h":
    enum direction:
        PLAN_READ, PLAN_WRITE, PLAN_STAT, PLAN_LIST, PLAN_DELETE
    struct object_stat:
        uint64_t size_bytes
        bint found
        char field[55]
    struct size_cycle:
        unsigned length, class_count
        const uint64_t *sizes
        const uint64_t *pages_before
        const uint8_t *classes
    struct object_set:
        uint64_t batch, batched_objects
        stock *stock
        object_stat *stats
        const char *stat_field
        const protocol *protocol
        const object_set *source
        uint8_t *completed
        direction direction
        uint64_t request_bytes
        uint64_t count, transfers, size_bytes, seed
        uint64_t first, total
        size_cycle cycle
        reduction reduction
        double start_passes
        unsigned folders
        const char *names
        const uint64_t *name_starts
        const uint64_t *sizes
        void *location
    uint64_t object_origin(const object_set *, uint64_t number, uint64_t version)
    contents object_contents(const object_set *, uint64_t number, uint64_t origin)
    enum check:
        CHECK_LENGTH, CHECK_ENDS, CHECK_EVERY_BYTE
    enum:
        KERNEL_COUNT
        INTERFACE_NAME_BYTES
    struct thread_placement:
        uint8_t *destination
        unsigned destination_slots, cpu_count, distinct_interfaces
        uint64_t destination_slot_bytes
        int gpu
        void *kernels[KERNEL_COUNT]
        const uint8_t *serves
        const unsigned *cpus
        const char *interfaces
    struct training:
        unsigned gpus, batch, prefetch, streams
        uint64_t step_ns, steps, step_bytes, ahead_bytes, epochs, first_pause
        bint packed
    struct kv_cache:
        unsigned sessions
        uint64_t chunks, stored_contexts, hits_per_million
        double zipf_exponent
    struct plan:
        const kv_cache *kv_cache
        unsigned partitions
        const training *training
        const thread_placement *placements
        const device *device
        const io_engine *engine
        const object_set *sets
        unsigned set_count, threads, concurrency, slots, retries, servers
        uint64_t slot_bytes, slot_headroom_bytes, duration_ns, timeout_ns, max_errors
        double ns_per_byte, ns_per_request
        double shares[5]
        double zipf_exponent
        check check
        bint consume, buffered, random, keep_open, durable, fresh_passes
        bint check_ends_on_device, register_each_slot, samples_zeros
        bint outwaits_throttling, repeats_failures, skips_unreadable
        int excluded_cpu_clock

cdef extern from "stats/counters.h" nogil:
    enum:
        FAILURES_KEPT, ERROR_KINDS, HISTOGRAM_BUCKETS, TIMELINE_POINTS
    struct histogram:
        uint64_t count, min, max
        double sum
        uint64_t buckets[HISTOGRAM_BUCKETS]
    struct timeline_point:
        uint64_t bytes, requests, errors
    struct timeline:
        unsigned used
        timeline_point points[TIMELINE_POINTS]
    enum failure_cause:
        pass
    struct error_kind:
        failure_cause cause
        int error_number, status
    struct error_count:
        error_kind kind
        uint64_t count
    struct failure:
        failure_cause cause
        int error_number
        bint write, halts
        unsigned target, server
        uint64_t object, offset
        int status
        char code[64]
        char request_id[64]
        char detail[96]
        char message[400]
    struct io_totals:
        uint64_t bytes, requests, objects, first_pass_objects, in_flight_ns, elapsed_ns
        uint64_t retries, block_bytes, sampled_bytes, zero_bytes
    struct size_totals:
        uint64_t bytes, objects
        histogram latency
    struct counters:
        uint64_t opens, throttled, resent, abandoned, errors, skipped, later_pass_bytes, making_ns
        uint64_t unconfirmed_checksums
        unsigned failure_count, kind_count
        error_count by_kind[ERROR_KINDS]
        failure failures[FAILURES_KEPT]
        histogram latency, first_byte
        timeline timeline
    const char *failure_name(failure_cause)
    void histogram_merge(histogram *, const histogram *)
    uint64_t histogram_bucket_middle(unsigned bucket)
    uint64_t timeline_interval_ns(const timeline *)

cdef extern from "core/queue.h" nogil:
    struct popularity:
        uint64_t counters
    struct rank_draws:
        uint64_t rank, draws, stands_for
    struct queue:
        popularity popularity
    rank_draws popularity_read(const popularity *, uint64_t counter)
    uint64_t queue_bytes_of_rank(const queue *, uint64_t rank)

cdef extern from "core/sessions.h" nogil:
    struct sessions:
        popularity popularity
    struct context_latencies:
        histogram lookup, restore, store
    void sessions_latencies(const sessions *, context_latencies *)

cdef extern from "core/run.h" nogil:
    enum:
        SLOT_HEADROOM_BYTES
    struct worker:
        counters *counters
    struct run:
        pass
    struct progress:
        uint64_t bytes, requests, errors, latency_ns
    struct thread_facts:
        uintptr_t buffer_address
        size_t buffer_bytes
        unsigned ring_flags
        bint registered_files, pinned
        int pin_error, loop_error, device_pin_error
        uint64_t busy_ns
    struct step_counters:
        uint64_t steps, compute_ns, stall_ns, first_end_ns, last_end_ns
    step_counters run_steps(run *)
    void run_resume_steps(run *, uint64_t resumed_ns, uint64_t next_pause)
    uint64_t run_elapsed_ns(run *)
    int run_create(run **, const plan *)
    void run_start(run *)
    bint run_wait(run *, uint64_t timeout_ns)
    void run_halt(run *)
    bint run_halted(const run *)
    progress run_progress(const run *)
    void run_counters(const run *, unsigned directions, counters *)
    void run_size_totals(const run *, unsigned directions, unsigned size_class, size_totals *)
    io_totals run_target_totals(const run *, unsigned target)
    io_totals run_server_totals(const run *, unsigned directions, unsigned server)
    io_totals run_thread_totals(const run *, unsigned directions, unsigned thread)
    const worker *run_worker(const run *, unsigned thread)
    const queue *run_queue(const run *, unsigned target)
    const sessions *run_sessions(const run *)
    double run_passes_claimed(const run *, unsigned target)
    thread_facts run_thread_facts(run *, unsigned thread)
    uint64_t run_cpu_ns(run *)
    uint64_t run_stalled_ns(run *)
    uint64_t run_oldest_tick_ns(run *)
    bint run_destroy(run *)
    size_t run_buffer_bytes(unsigned threads, unsigned slots, size_t slot_bytes)

cdef extern from "net/tls.h" nogil:
    ctypedef struct SSL_CTX:
        pass
    SSL_CTX *tls_create_context(const char *ca_file)

cdef extern from "s3/bucket.h" nogil:
    enum:
        S3_MAX_USER_HEADERS
    struct header:
        const char *name
        const char *value
    struct credentials:
        pass
    struct server:
        bint dropped
    enum guard:
        GUARD_BY_HEADER, GUARD_BY_BOTH, GUARD_BY_HEAD
    enum crc_kind:
        CRC_NONE, CRC_32C, CRC_64NVME
    bint crc_best_method()
    struct bucket:
        const char *path
        const char *root_path
        const char *prefix
        const char *xml_prefix
        const char *region
        const char *service
        const char *token_header
        SSL_CTX *tls
        bint sign_payload
        crc_kind checksum
        header headers[S3_MAX_USER_HEADERS]
        unsigned headers_always, headers_creating
        const int64_t *marks
        guard put_guard, complete_guard
    bucket *bucket_create()
    void bucket_destroy(bucket *)
    bint credentials_set(credentials *, const char *, const char *, const char *)
    bint server_set(server *, unsigned, const char *, const char *, const char *, const char *, const char *)
    bint bucket_update(bucket *, const credentials *, const server *, unsigned)
    bint bucket_take_expiry(bucket *)

cdef extern from "s3/s3.h" nogil:
    struct open_upload:
        unsigned target
        uint64_t object
        const char *id
    const protocol s3_protocol
    bint s3_next_open_upload(const worker *, unsigned *position, open_upload *)

cdef extern from "unistd.h" nogil:
    char **environ
    int close(int fd)
    int syncfs(int fd)

cdef extern from "load/files.h":
    const protocol batch_file_protocol

cdef extern from "load/loader.h" nogil:
    const uint64_t TO_THE_END
    struct item:
        const char *name
        uint8_t *destination
        uint64_t capacity_bytes, offset, size_bytes, source_bytes
    struct loader:
        pass
    struct batch_outcome:
        int error, device_pin_error
        bint failed
        failure failure
    loader *loader_create(plan *)
    void loader_start(loader *, item *items, uint64_t count)
    bint loader_wait(loader *, uint64_t timeout_ns)
    void loader_halt(loader *)
    batch_outcome loader_finish(loader *)
    void loader_destroy(loader *)
