/* State and helpers that the source files of the file protocol share. */
#pragma once
#include "core/device.h"
#include "core/worker.h"
#include "file/file.h"

struct open_file {
    struct io_file file;
    bool allocated;
    void *device_handle;
};

/* A request's one operation in flight. */
struct call {
    struct io_op op;
    struct request *request;
    uint64_t moved;             /* of the piece */
    uint64_t moved_at_progress; /* when the request's progress_ns was last set */
    bool incomplete;            /* the object cannot count, and is only being closed */
    enum failure_cause cause;   /* of a call that takes several steps in the pool */
    uint64_t version;           /* of a copy's source */
    char name[GENERATED_NAME_BYTES];
};

struct files {
    struct call *calls;
    struct open_file *open;
    int keep_atime;         /* O_NOATIME, until a file of another owner refuses it */
    uint64_t partial_token; /* random, so that runs and nodes can share a folder of partial files */
};

static inline struct call *call_of(struct io_op *op) {
    return CONTAINER_OF(op, struct call, op);
}

static inline struct files *files_of(const struct request *request) {
    return request->worker->protocol_states[PROTOCOL_FILE];
}

static inline struct call *call_for(const struct request *request) {
    return &files_of(request)->calls[request->number];
}

static inline struct open_file *file_of(const struct request *request) {
    return &files_of(request)->open[request->object->number];
}

static inline const struct folder *folder_of(const struct request *request) {
    return request->object->set->location;
}

static inline uint64_t padded(const struct request *request, uint64_t bytes) {
    uint64_t block_bytes = folder_of(request)->block_bytes;
    return (bytes + block_bytes - 1) & ~(block_bytes - 1);
}

static inline const struct device_files *device_files(const struct request *request) {
    const struct device *device = request->worker->plan->device;
    return device ? device->files : NULL;
}

static inline struct failure failure_of(const struct io_op *op, enum failure_cause cause) {
    return (struct failure){.cause = cause, .error_number = (int)-op->result, .offset = op->offset};
}

/* Under kernel AIO, such a write is not asynchronous. */
static inline bool extends_file(const struct request *request) {
    bool has_padding = padded(request, request->piece_bytes) != request->piece_bytes;
    return !file_of(request)->allocated || (request->object->pass && has_padding);
}

/* In the pool: a transfer, or else attaching the file to the device, or detaching it. */
int64_t call_device(struct io_op *op);

static inline void call_submit(struct call *call, enum io_kind kind, void (*done)(struct io_op *)) {
    struct request *request = call->request;
    call->op.kind = kind;
    call->op.done = done;
    bool for_device = kind == IO_CALL || kind == IO_READ || kind == IO_WRITE;
    call->op.call = for_device && device_files(request) ? call_device : NULL;
    call->op.remote = folder_of(request)->remote;
    call->op.synchronous = folder_of(request)->synchronous;
    call->op.may_block = call->op.remote ||
                         (folder_of(request)->buffered && (kind == IO_READ || kind == IO_WRITE)) ||
                         (kind == IO_WRITE && extends_file(request));
    call->op.file = &file_of(request)->file;
    request->progress_ns = request->worker->now_ns;
    request_submit(request, &call->op);
}

/* Fails the step for the operation's result, until a retry if that may help. */
void call_fail(struct call *call, enum failure_cause cause);
void call_fail_at(struct call *call, enum failure_cause cause, uint64_t offset);

void file_open(struct request *request);
void file_transfer(struct request *request);
void file_close(struct request *request);

/* For copies. file_end_step_if_unchanged is for a source, and file_publish closes a sink that has
 * all its bytes. */
void file_end_step_if_unchanged(struct call *call);
const char *file_partial_name(struct call *call);
void file_publish(struct call *call);
