#include "io/ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "stats/clock.h"

_Static_assert(sizeof(struct ring_entry) == sizeof(struct io_uring_sqe), "the kernel's layout");

enum {
    SETUP_SUBMIT_ALL = 1 << 7,
    SETUP_COOP_TASKRUN = 1 << 8,
    SETUP_SINGLE_ISSUER = 1 << 12,
    SETUP_DEFER_TASKRUN = 1 << 13,
    FEATURE_EXT_ARG = 1 << 8,
    FEATURE_NATIVE_WORKERS = 1 << 9, /* without it, kernel workers' CPU time is not ours to see */
    FEATURE_LINKED_FILE = 1 << 12,   /* the first bit that implies direct descriptors */
    ENTER_EXT_ARG = 1 << 3,
    REGISTER_PROBE = 8,
    REGISTER_MAX_WORKERS = 19,
    MEMORY_ATTEMPTS = 20,
};

static int set_up(unsigned depth, struct io_uring_params *params) {
    static const unsigned best_first[] = {
        SETUP_SUBMIT_ALL | SETUP_SINGLE_ISSUER | SETUP_DEFER_TASKRUN,
        SETUP_SUBMIT_ALL | SETUP_COOP_TASKRUN,
        0,
    };
    for (unsigned choice = 0, attempts = 0;;) {
        *params = (struct io_uring_params){.flags = best_first[choice]};
        int fd = (int)syscall(SYS_io_uring_setup, depth, params);
        if (fd >= 0)
            return fd;
        if (errno == EINVAL && best_first[choice])
            choice++;
        else if (errno == ENOMEM && ++attempts < MEMORY_ATTEMPTS)
            usleep(10000); /* closed rings count against the memlock limit a little longer */
        else
            return -errno;
    }
}

static int check_opcodes(struct ring *ring) {
    static const uint8_t needed[] = {
        RING_FSYNC,  RING_READ_FIXED, RING_WRITE_FIXED, RING_POLL,   RING_FALLOCATE,
        RING_OPENAT, RING_CLOSE,      RING_READ,        RING_WRITE,  RING_CONNECT,
        RING_SEND,   RING_SENDMSG,    RING_RECV,        RING_FADVISE};
    struct {
        uint64_t header[2];
        struct {
            uint16_t opcode, supported;
            uint32_t unused;
        } ops[64];
    } probe = {0};
    int error = ring_register(ring, REGISTER_PROBE, &probe, 64);
    for (size_t i = 0; !error && i < sizeof needed; i++)
        if (!(probe.ops[needed[i]].supported & 1))
            error = -EOPNOTSUPP;
    return error;
}

static void *map(const struct ring *ring, size_t bytes, off_t what) {
    void *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, ring->fd, what);
    return memory == MAP_FAILED ? NULL : memory;
}

int ring_init(struct ring *ring, unsigned depth) {
    struct io_uring_params params;
    *ring = (struct ring){.fd = set_up(depth, &params)};
    if (ring->fd < 0)
        return ring->fd;
    if (~params.features & (FEATURE_EXT_ARG | FEATURE_NATIVE_WORKERS))
        return -EOPNOTSUPP;
    ring->flags = params.flags;
    ring->has_direct_descriptors = params.features & FEATURE_LINKED_FILE;
    ring->has_socket_hints = params.flags; /* any kernel with these flags has the hints too */

    size_t submit_end = params.sq_off.array + params.sq_entries * sizeof(unsigned);
    size_t complete_end = params.cq_off.cqes + params.cq_entries * sizeof(struct io_uring_cqe);
    ring->queues_bytes = submit_end > complete_end ? submit_end : complete_end;
    ring->entries_bytes = params.sq_entries * sizeof(struct ring_entry);
    if (!(ring->queues = map(ring, ring->queues_bytes, IORING_OFF_SQ_RING)) ||
        !(ring->entries = map(ring, ring->entries_bytes, IORING_OFF_SQES)))
        return -errno;

    char *queues = ring->queues;
    ring->submit_head = (unsigned *)(queues + params.sq_off.head);
    ring->submit_tail = (unsigned *)(queues + params.sq_off.tail);
    ring->submit_mask = params.sq_entries - 1;
    ring->complete_head = (unsigned *)(queues + params.cq_off.head);
    ring->complete_tail = (unsigned *)(queues + params.cq_off.tail);
    ring->complete_mask = params.cq_entries - 1;
    ring->completions = (struct io_uring_cqe *)(queues + params.cq_off.cqes);
    for (unsigned i = 0; i < params.sq_entries; i++)
        ((unsigned *)(queues + params.sq_off.array))[i] = i;
    /* By default the kernel runs four blocking calls per CPU, whatever depth was asked for. */
    ring_register(ring, REGISTER_MAX_WORKERS, (unsigned[]){depth, 0}, 2);
    return check_opcodes(ring);
}

int ring_register(struct ring *ring, unsigned what, const void *argument, unsigned count) {
    return syscall(SYS_io_uring_register, ring->fd, what, argument, count) < 0 ? -errno : 0;
}

int ring_enter(struct ring *ring, uint64_t timeout_ns) {
    struct timespec timeout = timespec_of(timeout_ns);
    struct {
        uint64_t signal_mask, unused, timeout;
    } argument = {.timeout = (uintptr_t)&timeout};
    __atomic_store_n(ring->submit_tail, ring->prepared_tail, __ATOMIC_RELEASE);
    /* GETEVENTS even when not waiting: with DEFER_TASKRUN nothing completes without it. */
    long result = syscall(SYS_io_uring_enter, ring->fd, ring->prepared_tail - *ring->submit_head,
                          timeout_ns ? 1 : 0, IORING_ENTER_GETEVENTS | ENTER_EXT_ARG, &argument,
                          sizeof argument);
    if (result >= 0 || errno == ETIME || errno == EINTR || errno == EAGAIN || errno == EBUSY)
        return 0; /* entries that the kernel did not take stay queued for the next call */
    return -errno;
}

void ring_destroy(struct ring *ring) {
    if (ring->entries)
        munmap(ring->entries, ring->entries_bytes);
    if (ring->queues)
        munmap(ring->queues, ring->queues_bytes);
    if (ring->fd >= 0)
        close(ring->fd);
}
