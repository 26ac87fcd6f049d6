#include "load/files.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/payload.h"
#include "file/file.h"
#include "load/source.h"
#include "stats/clock.h"

#define SMALLEST_PART_BYTES (UINT64_C(1) << 20)
#define NO_RESULT_YET INT64_MIN

enum outcome { READ_DONE, READ_FAILED, CHECK_FAILED };

struct file_call {
    struct io_op op;
    struct io_file file;
    struct request *request;
    struct failure failure;
    bool in_ring; /* from its submission to the ring until its `done` is called */
};

struct file_calls {
    bool last_was_on_drive; /* if so, opening the next file is unlikely to block */
    int refused_flags;      /* O_NOATIME, once a file of another owner has been met */
    struct file_call all[];
};

static struct file_calls *calls_of(const struct request *request) {
    return request->worker->protocol_states[PROTOCOL_FILE];
}

bool files_divide(const struct plan *plan, struct item *item) {
    if (item->size_bytes <= LARGEST_UNDIVIDED_BYTES)
        return false;
    /* Parts are as large as they can be while every request still gets one. */
    uint64_t even_bytes =
        roundup(howmany(item->size_bytes, plan->concurrency), SMALLEST_PART_BYTES);
    batch_divide(plan->batch, item, 0, MIN(even_bytes, plan->slot_bytes));
    return true;
}

/* An item's first request. If the item is divided, that reads nothing. */
static bool begin_item(struct file_call *call) {
    struct request *request = call->request;
    struct item *item = item_of(request);
    if (!source_open(item, &call->failure))
        return false;
    request->length = files_divide(request->worker->plan, item) ? 0 : item->size_bytes;
    request->piece_bytes = request->length;
    return true;
}

static bool only_opens(const struct request *request) {
    return !request->length && item_of(request)->size_bytes;
}

static enum outcome finish_read(struct file_call *call) {
    struct request *request = call->request;
    return source_finish(item_of(request), request->length, &call->failure) ? READ_DONE
                                                                            : CHECK_FAILED;
}

static void on_delivered(struct request *request, bool ok) {
    if (ok)
        request_step_done(request);
    else
        request_drop(request);
}

static void end_step(struct file_call *call, enum outcome outcome) {
    bool transient = outcome == READ_FAILED && file_error_is_transient(call->failure.error_number);
    if (outcome == READ_DONE)
        payload_deliver(call->request, on_delivered);
    else
        request_step_failed(call->request, call->failure, transient ? 0 : NEVER_RETRY);
}

/* In the pool */

static int64_t read_blocking(struct io_op *op) {
    struct file_call *call = CONTAINER_OF(op, struct file_call, op);
    struct request *request = call->request;
    const struct plan *plan = request->worker->plan;
    struct item *item = item_of(request);
    if (!item->size_known) {
        if (!begin_item(call))
            return READ_FAILED;
        if (only_opens(request))
            return READ_DONE;
        item->on_drive = plan->engine == &uring_engine && source_is_on_drive(item);
    }
    uint8_t *piece = source_read(item, request->offset, request->length,
                                 plan->device ? NULL : request->destination,
                                 (struct iovec){request->slot, plan->slot_bytes}, &call->failure);
    if (!piece)
        return READ_FAILED;
    request->piece = piece;
    return finish_read(call);
}

static void on_read_in_pool(struct io_op *op) {
    struct file_call *call = CONTAINER_OF(op, struct file_call, op);
    if (op->result < 0) /* the pool has no thread, and cannot start one */
        call->failure = (struct failure){.cause = FAILED_READ, .error_number = (int)-op->result};
    calls_of(call->request)->last_was_on_drive = item_of(call->request)->on_drive;
    end_step(call, op->result < 0 ? READ_FAILED : (enum outcome)op->result);
}

static void read_in_pool(struct file_call *call) {
    call->op = (struct io_op){.kind = IO_CALL, .call = read_blocking, .done = on_read_in_pool};
    request_submit(call->request, &call->op);
}

/* Through io_uring. After an error or a short read, the pool does the request again. */

static void submit_to_ring(struct file_call *call) {
    call->in_ring = true;
    call->op.result = NO_RESULT_YET;
    request_submit(call->request, &call->op);
}

static struct file_call *back_from_ring(struct io_op *op) {
    struct file_call *call = CONTAINER_OF(op, struct file_call, op);
    call->in_ring = false;
    return call;
}

static void on_read_by_ring(struct io_op *op) {
    struct file_call *call = back_from_ring(op);
    struct request *request = call->request;
    uint64_t skipped = request->offset - op->offset;
    if (op->result < (int64_t)(skipped + request->length)) {
        read_in_pool(call);
        return;
    }
    request->piece = op->buffer + skipped;
    end_step(call, finish_read(call));
}

static void read_by_ring(struct file_call *call) {
    struct request *request = call->request;
    uint64_t skipped = request->offset % PART_ALIGNMENT_BYTES;
    uint64_t span = roundup(skipped + request->length, PART_ALIGNMENT_BYTES);
    bool in_place = !request->worker->plan->device && span == request->length &&
                    source_is_page_aligned(request->destination, request->offset);
    call->op = (struct io_op){.kind = IO_READ,
                              .file = &call->file,
                              .buffer = in_place ? request->destination : request->slot,
                              .offset = request->offset - skipped,
                              .length = span,
                              .done = on_read_by_ring};
    assert(item_covers(item_of(request), request->offset, request->length));
    submit_to_ring(call);
}

static void on_opened_by_ring(struct io_op *op) {
    struct file_call *call = back_from_ring(op);
    struct item *item = item_of(call->request);
    if (op->result == -EPERM)
        calls_of(call->request)->refused_flags = O_NOATIME;
    item->fd = call->file.fd = (int)MAX(op->result, -1);
    if (item->fd < 0 || !(item->on_drive = source_is_on_drive(item)))
        read_in_pool(call);
    else if (!begin_item(call))
        end_step(call, READ_FAILED);
    else if (only_opens(call->request))
        end_step(call, READ_DONE);
    else
        read_by_ring(call);
}

static void files_transfer(struct request *request) {
    struct file_call *call = &calls_of(request)->all[request->number];
    call->request = request;
    /* An item may be open already, if the pool could not take it from the ring at the last try. */
    const struct item *item = item_of(request);
    if (item->size_known || item->fd >= 0 || !calls_of(request)->last_was_on_drive) {
        read_in_pool(call);
        return;
    }
    call->op = (struct io_op){.kind = IO_OPEN,
                              .file = &call->file,
                              .path = item->name,
                              .folder_fd = AT_FDCWD,
                              .open_flags = SOURCE_OPEN_FLAGS & ~calls_of(request)->refused_flags,
                              .done = on_opened_by_ring};
    submit_to_ring(call);
}

void files_await_ring(struct worker *worker) {
    struct file_calls *calls = worker->protocol_states[PROTOCOL_FILE];
    uint64_t now_ns = monotonic_ns(), until_ns = now_ns + worker->plan->timeout_ns;
    for (unsigned i = 0; calls && i < worker->depth; i++) {
        const struct file_call *call = &calls->all[i];
        if (!call->in_ring)
            continue;
        while (call->op.result == NO_RESULT_YET && (now_ns = monotonic_ns()) < until_ns)
            if (worker->plan->engine->wait(worker->io, now_ns, until_ns, &(struct io_list){0}))
                usleep(10000);
        if (call->op.kind == IO_OPEN && call->op.result >= 0)
            close((int)call->op.result);
    }
}

static int files_create(struct worker *worker) {
    worker->protocol_states[PROTOCOL_FILE] =
        calloc(1, sizeof(struct file_calls) + worker->depth * sizeof(struct file_call));
    return worker->protocol_states[PROTOCOL_FILE] ? 0 : -ENOMEM;
}

static void files_destroy(struct worker *worker) {
    free(worker->protocol_states[PROTOCOL_FILE]);
}

const struct protocol batch_file_protocol = {
    .kind = PROTOCOL_FILE,
    .create = files_create,
    .open = request_step_done,
    .transfer = files_transfer,
    .close = request_step_done,
    .destroy = files_destroy,
};
