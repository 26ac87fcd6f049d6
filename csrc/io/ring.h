/* An io_uring on its three system calls. Whatever the first <linux/io_uring.h> lacked is declared
 * here, so that a build on an old distribution uses all that the running kernel has. */
#pragma once
#include <linux/io_uring.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum ring_opcode {
    RING_NOP = 0,
    RING_FSYNC = 3,
    RING_READ_FIXED = 4,
    RING_WRITE_FIXED = 5,
    RING_POLL = 6,
    RING_SENDMSG = 9,
    RING_CONNECT = 16,
    RING_FALLOCATE = 17,
    RING_OPENAT = 18,
    RING_CLOSE = 19,
    RING_READ = 22,
    RING_WRITE = 23,
    RING_FADVISE = 24,
    RING_SEND = 26,
    RING_RECV = 27,
};

#define RING_ENTRY_ASYNC (1 << 4)
#define RING_ENTRY_SKIP_SUCCESS (1 << 6)
#define RING_POLL_FIRST 1 /* as a socket operation's priority */

/* struct io_uring_sqe */
struct ring_entry {
    uint8_t opcode, flags;
    uint16_t priority;
    int32_t fd;
    uint64_t offset, address;
    uint32_t length, op_flags;
    uint64_t user_data;
    uint16_t buffer_index, personality;
    uint32_t file_index; /* counted from one */
    uint64_t unused[2];
};

struct ring {
    int fd;
    unsigned flags;
    bool has_direct_descriptors;
    /* The kernel has RING_POLL_FIRST, RING_ENTRY_SKIP_SUCCESS, and MSG_WAITALL for sends. */
    bool has_socket_hints;
    unsigned *submit_head, *submit_tail, submit_mask, prepared_tail;
    unsigned *complete_head, *complete_tail, complete_mask;
    struct ring_entry *entries;
    struct io_uring_cqe *completions;
    void *queues;
    size_t queues_bytes, entries_bytes;
};

/* Functions that return int give minus an errno on failure. */
int ring_init(struct ring *ring, unsigned depth);
int ring_register(struct ring *ring, unsigned what, const void *argument, unsigned count);
/* Submits the prepared entries, and waits up to `timeout_ns` for one completion. */
int ring_enter(struct ring *ring, uint64_t timeout_ns);
void ring_destroy(struct ring *ring);

/* Returns NULL when the queue is full. */
static inline struct ring_entry *ring_next_entry(struct ring *ring) {
    if (ring->prepared_tail - __atomic_load_n(ring->submit_head, __ATOMIC_ACQUIRE) >
        ring->submit_mask)
        return NULL;
    return &ring->entries[ring->prepared_tail++ & ring->submit_mask];
}

static inline bool ring_take_completion(struct ring *ring, struct io_uring_cqe *completion) {
    unsigned head = *ring->complete_head;
    /* Acquire: the kernel fills an entry before it moves the tail. Release: it may then reuse it.
     */
    if (head == __atomic_load_n(ring->complete_tail, __ATOMIC_ACQUIRE))
        return false;
    *completion = ring->completions[head & ring->complete_mask];
    __atomic_store_n(ring->complete_head, head + 1, __ATOMIC_RELEASE);
    return true;
}
