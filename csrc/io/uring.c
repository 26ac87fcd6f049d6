/* The io_uring engine. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "io/io.h"
#include "io/pool.h"
#include "io/ring.h"
#include "stats/clock.h"

/* As an entry's user_data, in place of an operation. */
enum { POOL_IS_READY, SILENT_SEND };

struct uring {
    struct io io;
    struct ring ring;
    struct pool pool;
    struct io_list overflow; /* submitted while the queue was full */
    uint8_t *pinned;
    bool pool_used, pool_watched;
};

static struct uring *uring_of(struct io *io) {
    return CONTAINER_OF(io, struct uring, io);
}

static bool register_file_table(struct ring *ring, unsigned files) {
    int *empty = ring->has_direct_descriptors ? malloc(files * sizeof *empty) : NULL;
    if (!empty)
        return false;
    memset(empty, -1, files * sizeof *empty);
    int error = ring_register(ring, IORING_REGISTER_FILES, empty, files);
    free(empty);
    return !error;
}

static void uring_destroy(struct io *io) {
    struct uring *uring = uring_of(io);
    /* Closing the ring would return these to the memlock allowance too late for the next run. */
    if (uring->pinned)
        ring_register(&uring->ring, IORING_UNREGISTER_BUFFERS, NULL, 0);
    ring_destroy(&uring->ring);
    pool_destroy(&uring->pool);
    free(uring);
}

static int uring_create(struct io **io, unsigned depth, unsigned files) {
    struct uring *uring = calloc(1, sizeof *uring);
    if (!uring)
        return -ENOMEM;
    uring->ring.fd = -1;
    int error = pool_init(&uring->pool, depth);
    if (error || (error = ring_init(&uring->ring, depth + 1))) {
        uring_destroy(&uring->io);
        return error;
    }
    uring->io.ring_flags = uring->ring.flags;
    uring->io.registered_files = files && register_file_table(&uring->ring, files);
    uring->io.silent_sends = uring->ring.has_socket_hints;
    *io = &uring->io;
    return 0;
}

static int uring_pin(struct io *io, uint8_t *memory, size_t bytes) {
    unsigned count = (unsigned)((bytes + IO_SLAB_BYTES - 1) / IO_SLAB_BYTES);
    struct iovec slabs[count];
    for (unsigned i = 0; i < count; i++) {
        size_t start = i * IO_SLAB_BYTES;
        slabs[i] = (struct iovec){memory + start, i + 1 < count ? IO_SLAB_BYTES : bytes - start};
    }
    int error = ring_register(&uring_of(io)->ring, IORING_REGISTER_BUFFERS, slabs, count);
    if (!error)
        uring_of(io)->pinned = memory;
    return error;
}

static void prepare_open(const struct uring *uring, struct ring_entry *entry, struct io_op *op) {
    /* Files to be written keep a plain descriptor: closing a registered one hides its errors.
     * So do those whose transfers go to the pool. */
    op->file->registered =
        uring->io.registered_files && !op->synchronous && (op->open_flags & O_ACCMODE) == O_RDONLY;
    *entry = (struct ring_entry){
        .opcode = RING_OPENAT,
        .fd = op->folder_fd,
        .address = (uintptr_t)op->path,
        .length = 0644,
        .op_flags = (uint32_t)(op->open_flags | (op->file->registered ? 0 : O_CLOEXEC)),
        .file_index = op->file->registered ? op->file->table_index + 1 : 0,
    };
}

static void prepare_transfer(const struct uring *uring, struct ring_entry *entry,
                             const struct io_op *op) {
    entry->offset = op->offset;
    entry->address = (uintptr_t)op->buffer;
    entry->length = (uint32_t)op->length;
    if (uring->pinned) {
        entry->opcode = op->kind == IO_READ ? RING_READ_FIXED : RING_WRITE_FIXED;
        entry->buffer_index = (uint16_t)((size_t)(op->buffer - uring->pinned) / IO_SLAB_BYTES);
    } else {
        entry->opcode = op->kind == IO_READ ? RING_READ : RING_WRITE;
    }
}

static void prepare_socket(struct ring_entry *entry, const struct io_op *op) {
    entry->address = (uintptr_t)op->buffer;
    if (op->kind == IO_CONNECT) {
        entry->opcode = RING_CONNECT;
        entry->offset = op->length;
    } else if (op->kind == IO_SEND_SILENTLY) {
        entry->opcode = RING_SEND;
        entry->flags |= RING_ENTRY_SKIP_SUCCESS;
        entry->length = (uint32_t)op->length;
        entry->op_flags = MSG_NOSIGNAL | MSG_WAITALL;
    } else if (op->kind == IO_SEND || op->kind == IO_SEND_MESSAGE) {
        entry->opcode = op->kind == IO_SEND ? RING_SEND : RING_SENDMSG;
        entry->length = op->kind == IO_SEND ? (uint32_t)op->length : 1;
        entry->op_flags = MSG_NOSIGNAL;
    } else {
        entry->opcode = RING_RECV;
        entry->length = (uint32_t)op->length;
        entry->op_flags = op->kind == IO_RECEIVE_ALL ? MSG_WAITALL : 0;
        entry->priority = op->kind == IO_RECEIVE_LATER ? RING_POLL_FIRST : 0;
    }
}

static void prepare(const struct uring *uring, struct ring_entry *entry, struct io_op *op) {
    const struct io_file *file = op->file;
    *entry = (struct ring_entry){.fd = file->fd, .flags = file->registered ? IOSQE_FIXED_FILE : 0};
    switch (op->kind) {
    case IO_NOP:
        entry->opcode = RING_NOP;
        break;
    case IO_OPEN:
        prepare_open(uring, entry, op);
        break;
    case IO_CLOSE:
        if (file->registered)
            *entry = (struct ring_entry){.file_index = file->table_index + 1};
        entry->opcode = RING_CLOSE;
        break;
    case IO_READ:
    case IO_WRITE:
        prepare_transfer(uring, entry, op);
        break;
    case IO_ALLOCATE:
        entry->opcode = RING_FALLOCATE;
        entry->address = op->length;
        break;
    case IO_SYNC:
        entry->opcode = RING_FSYNC;
        break;
    case IO_DROP_CACHE:
        entry->opcode = RING_FADVISE;
        entry->offset = op->offset;
        entry->length = op->length > UINT32_MAX ? 0 : (uint32_t)op->length; /* 0: to the end */
        entry->op_flags = POSIX_FADV_DONTNEED;
        break;
    case IO_TRUNCATE:
    case IO_SYNC_FOLDER:
        abort();
    default:
        prepare_socket(entry, op);
    }
    /* Older kernels, such as 6.1, try a transfer on this thread even if the filesystem cannot
     * promise not to block. No kernel sees that an open or a close would. */
    if (op->remote)
        entry->flags |= RING_ENTRY_ASYNC;
    entry->user_data = op->kind == IO_SEND_SILENTLY ? SILENT_SEND : (uintptr_t)op;
}

static void uring_submit(struct io *io, struct io_op *op) {
    struct uring *uring = uring_of(io);
    struct ring_entry *entry;
    /* The kernel's workers would make synchronous writes to a file one at a time. */
    bool blocks = op->synchronous && (op->kind == IO_READ || op->kind == IO_WRITE);
    if (op->call || blocks || op->kind == IO_AWAIT || op->kind == IO_TRUNCATE ||
        op->kind == IO_SYNC_FOLDER) {
        uring->pool_used = true;
        pool_submit(&uring->pool, op);
    } else if ((entry = ring_next_entry(&uring->ring))) {
        prepare(uring, entry, op);
    } else {
        io_list_append(&uring->overflow, op);
    }
}

/* Returns whether everything that had to wait for room in the queue is in it now. */
static bool queue_leftovers(struct uring *uring) {
    while (uring->overflow.first || (uring->pool_used && !uring->pool_watched)) {
        struct ring_entry *entry = ring_next_entry(&uring->ring);
        if (!entry)
            return false;
        if (uring->overflow.first) {
            prepare(uring, entry, io_list_take(&uring->overflow));
        } else {
            *entry = (struct ring_entry){
                .opcode = RING_POLL, .fd = uring->pool.event_fd, .op_flags = POLLIN};
            uring->pool_watched = true;
        }
    }
    return true;
}

static int uring_wait(struct io *io, uint64_t now_ns, uint64_t until_ns,
                      struct io_list *completed) {
    struct uring *uring = uring_of(io);
    bool may_sleep = queue_leftovers(uring) && until_ns > now_ns;
    int error = ring_enter(&uring->ring, may_sleep ? until_ns - now_ns : 0);
    for (struct io_uring_cqe completion; ring_take_completion(&uring->ring, &completion);) {
        if (completion.user_data == POOL_IS_READY) {
            uring->pool_watched = false;
            pool_collect(&uring->pool, completed);
        }
        if (completion.user_data <= SILENT_SEND)
            continue;
        struct io_op *op = (struct io_op *)(uintptr_t)completion.user_data;
        op->result = completion.res;
        if (op->kind == IO_OPEN && op->file->registered && !op->result)
            op->result = op->file->table_index;
        io_list_append(completed, op);
    }
    return error;
}

const struct io_engine uring_engine = {uring_create, uring_pin, uring_submit, uring_wait,
                                       uring_destroy};

int uring_probe(void) {
    struct io *io;
    int error = uring_create(&io, 1, 0);
    if (error)
        return error;
    struct io_file file = {.fd = -1};
    struct io_op op = {.kind = IO_OPEN, .file = &file, .path = "/", .open_flags = O_PATH};
    struct io_list completed = {0};
    uring_submit(io, &op);
    uint64_t until_ns = monotonic_ns() + NS_PER_SECOND;
    for (uint64_t now_ns; !error && !completed.first && (now_ns = monotonic_ns()) < until_ns;)
        error = uring_wait(io, now_ns, until_ns, &completed);
    if (!error)
        error = !completed.first ? -ETIMEDOUT : op.result < 0 ? (int)op.result : 0;
    if (!error)
        close((int)op.result);
    uring_destroy(io);
    return error;
}
