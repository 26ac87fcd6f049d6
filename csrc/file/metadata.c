/* Metadata of files: statx, directory reads and unlink. None of these can be asynchronous in the
 * kernel, so they go to the pool, except for stats that the kernel's cache is answering. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/metadata.h"
#include "core/worker.h"
#include "file/file.h"
#include "stats/clock.h"

/* A request reads a folder until it has this many names, as S3 fills a page. */
#define PAGE_ENTRIES 1024
/* A stat has waited for a drive if it took this long and its thread has slept. More than one of
 * those among so many quick ones sends the stats to the pool. */
#define SLOW_STAT_NS 50000
#define QUICK_STATS 256

struct metadata_call {
    struct io_op op;
    struct request *request;
    struct io_file folder; /* of a listing, from its first page to its last */
    uint64_t entries;      /* of the page so far, which a retry goes on from */
    uint64_t size_bytes;   /* of a stat */
    bool waited;
    char name[GENERATED_NAME_BYTES];
};

struct metadata_calls {
    unsigned credit; /* that quick stats earn and those that wait spend */
    struct metadata_call by_request[];
};

/* struct linux_dirent64 */
struct folder_entry {
    uint64_t inode, next;
    uint16_t length;
    uint8_t type;
    char name[];
};

static struct metadata_calls *calls_of(const struct worker *worker) {
    return worker->protocol_states[PROTOCOL_FILE_METADATA];
}

static struct metadata_call *call_for(const struct request *request) {
    return &calls_of(request->worker)->by_request[request->number];
}

static struct metadata_call *call_of(struct io_op *op) {
    return CONTAINER_OF(op, struct metadata_call, op);
}

static const struct folder *folder_of(const struct metadata_call *call) {
    return call->request->object->set->location;
}

static void submit(struct metadata_call *call, int64_t (*work)(struct io_op *),
                   void (*done)(struct io_op *)) {
    call->op.call = work;
    call->op.done = done;
    request_submit(call->request, &call->op);
}

static void fail(struct metadata_call *call, enum failure_cause cause) {
    int error = (int)-call->op.result;
    request_step_failed(call->request, (struct failure){.cause = cause, .error_number = error},
                        file_error_is_transient(error) ? 0 : NEVER_RETRY);
}

/* Stat */

static inline int64_t stat_file(struct metadata_call *call) {
    const struct folder *folder = folder_of(call);
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | (folder->remote ? AT_STATX_FORCE_SYNC : 0);
    struct statx facts;
    if (statx(folder->fd, call->op.path, flags, STATX_BASIC_STATS, &facts))
        return -errno;
    call->size_bytes = facts.stx_size;
    return 0;
}

/* Whether the thread has slept since it last asked. Losing its CPU to another is not sleeping. */
static bool has_slept(void) {
    static _Thread_local long sleeps;
    struct rusage usage;
    long before = sleeps;
    return getrusage(RUSAGE_THREAD, &usage) || (sleeps = usage.ru_nvcsw) != before;
}

static int64_t stat_in_pool(struct io_op *op) {
    uint64_t start_ns = monotonic_ns();
    int64_t result = stat_file(call_of(op));
    call_of(op)->waited = monotonic_ns() - start_ns >= SLOW_STAT_NS && has_slept();
    return result;
}

static inline void on_stat(struct io_op *op) {
    struct metadata_call *call = call_of(op);
    struct metadata_calls *calls = calls_of(call->request->worker);
    struct failure failure;
    calls->credit = !call->waited ? MIN(calls->credit + 1, 2 * QUICK_STATS)
                                  : calls->credit - MIN(calls->credit, QUICK_STATS);
    if (op->result < 0)
        fail(call, FAILED_STAT);
    else if (metadata_size_is_right(call->request, call->size_bytes, &failure))
        request_step_done(call->request);
    else
        request_step_failed(call->request, failure, NEVER_RETRY);
}

/* Handing a cached stat to another thread would cost several times what the stat does. */
static void begin_stat(struct metadata_call *call) {
    struct worker *worker = call->request->worker;
    if (folder_of(call)->remote || calls_of(worker)->credit < QUICK_STATS) {
        submit(call, stat_in_pool, on_stat);
        return;
    }
    uint64_t start_ns = worker->now_ns;
    call->op.result = stat_file(call);
    worker->now_ns = worker->reaped_ns = monotonic_ns();
    call->waited = worker->now_ns - start_ns >= SLOW_STAT_NS && has_slept();
    on_stat(&call->op);
}

/* List */

/* Leases come and go with other commands, and targets/files/tree.py leaves them out too. */
static bool is_data_file(int folder_fd, const struct folder_entry *entry) {
    static const char lease_prefix[] = ".iobench-lease-";
    struct statx facts;
    if (*entry->name == '.' && !strncmp(entry->name, lease_prefix, sizeof lease_prefix - 1))
        return false;
    if (entry->type != DT_UNKNOWN)
        return entry->type == DT_REG;
    return !statx(folder_fd, entry->name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_TYPE,
                  &facts) &&
           S_ISREG(facts.stx_mode);
}

static int64_t close_folder(struct io_op *op) {
    close(op->file->fd);
    op->file->fd = -1;
    return 0;
}

static int open_folder(struct metadata_call *call) {
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    if ((call->folder.fd = openat(folder_of(call)->fd, call->op.path, flags)) < 0)
        return -errno;
    if (folder_of(call)->remote) /* NFS and FUSE keep a folder's names in its pages */
        posix_fadvise(call->folder.fd, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}

/* Returns whether there is more. Once it has all that are expected, it goes on to the end. */
static int64_t read_page(struct io_op *op) {
    struct metadata_call *call = call_of(op);
    const struct object *object = call->request->object;
    int error = call->folder.fd < 0 ? open_folder(call) : 0;
    if (error)
        return error;
    while (call->entries < PAGE_ENTRIES || object->listed + call->entries == object->size_bytes) {
        long bytes = syscall(SYS_getdents64, call->folder.fd, op->buffer, op->length);
        if (bytes <= 0)
            return bytes ? -errno : close_folder(op);
        for (long at = 0; at < bytes;) {
            const struct folder_entry *entry = (const void *)(op->buffer + at);
            call->entries += is_data_file(call->folder.fd, entry);
            at += entry->length;
        }
    }
    return 1;
}

static void on_page(struct io_op *op) {
    if (op->result < 0)
        fail(call_of(op), FAILED_LIST);
    else
        metadata_page_done(call_of(op)->request, call_of(op)->entries, op->result);
}

static void begin_page(struct metadata_call *call) {
    if (!call->request->retries)
        call->entries = 0;
    call->op.buffer = call->request->slot;
    call->op.length = call->request->worker->plan->slot_bytes;
    submit(call, read_page, on_page);
}

/* Delete */

/* Its folder is opened first, so that a link in that folder's place is never followed. */
static int64_t unlink_file(struct io_op *op) {
    struct metadata_call *call = call_of(op);
    char *name = strchr(call->name, '/');
    *name++ = '\0';
    int fd = openat(folder_of(call)->fd, call->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = unlinkat(fd, name, 0) ? -errno : 0;
    close(fd);
    return result;
}

static void on_unlinked(struct io_op *op) {
    struct request *request = call_of(op)->request;
    /* An attempt that timed out may have taken effect. */
    if (!op->result || (op->result == -ENOENT && request->retries))
        request_step_done(request);
    else
        fail(call_of(op), FAILED_DELETE);
}

static void metadata_transfer(struct request *request) {
    struct metadata_call *call = call_for(request);
    const struct object *object = request->object;
    call->op.path = object_name(object->set, object->index, call->name);
    if (object->direction == PLAN_STAT)
        begin_stat(call);
    else if (object->direction == PLAN_LIST)
        begin_page(call);
    else
        submit(call, unlink_file, on_unlinked);
}

static void on_folder_closed(struct io_op *op) {
    request_step_done(call_of(op)->request);
}

/* Only a listing that was cut short has anything open. */
static void metadata_close(struct request *request) {
    if (call_for(request)->folder.fd < 0)
        request_step_done(request);
    else
        submit(call_for(request), close_folder, on_folder_closed);
}

static int metadata_create(struct worker *worker) {
    struct metadata_calls *calls =
        calloc(1, sizeof *calls + worker->depth * sizeof *calls->by_request);
    if (!(worker->protocol_states[PROTOCOL_FILE_METADATA] = calls))
        return -ENOMEM;
    calls->credit = QUICK_STATS - 1;
    for (unsigned i = 0; i < worker->depth; i++) {
        struct metadata_call *call = &calls->by_request[i];
        call->op = (struct io_op){.kind = IO_CALL, .file = &call->folder};
        call->request = &worker->requests[i];
        call->folder.fd = -1;
    }
    return 0;
}

static void metadata_destroy(struct worker *worker) {
    free(calls_of(worker));
}

const struct protocol file_metadata_protocol = {
    .kind = PROTOCOL_FILE_METADATA,
    .create = metadata_create,
    .open = request_step_done,
    .transfer = metadata_transfer,
    .close = metadata_close,
    .destroy = metadata_destroy,
};
