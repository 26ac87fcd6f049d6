#include "load/files.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/payload.h"
#include "file/file.h"
#include "load/source.h"

#define SMALLEST_PART_BYTES (UINT64_C(1) << 20)

enum outcome { READ_DONE, READ_FAILED, CHECK_FAILED };

struct file_call {
    struct io_op op;
    struct request *request;
    struct failure failure;
};

bool files_begin_item(const struct plan *plan, struct item *item, bool *divided,
                      struct failure *failure) {
    if (!source_open(item, failure))
        return false;
    /* Parts are as large as they can be while every request still gets one. */
    uint64_t even_bytes = roundup(item->size_bytes / plan->concurrency + 1, SMALLEST_PART_BYTES);
    if ((*divided = item->size_bytes > LARGEST_UNDIVIDED_BYTES))
        batch_divide(plan->batch, item, 0, MIN(even_bytes, plan->slot_bytes));
    return true;
}

static int64_t read_in_pool(struct io_op *op) {
    struct file_call *call = CONTAINER_OF(op, struct file_call, op);
    struct request *request = call->request;
    const struct plan *plan = request->worker->plan;
    struct item *item = item_of(request);
    if (!item->seen) {
        bool divided;
        if (!files_begin_item(plan, item, &divided, &call->failure))
            return READ_FAILED;
        request->length = request->piece_bytes = divided ? 0 : item->size_bytes;
        if (divided)
            return READ_DONE;
    }
    uint8_t *piece =
        source_read(item, request->offset, request->length, plan->device ? NULL : request->home,
                    request->slot, &call->failure);
    if (!piece)
        return READ_FAILED;
    request->piece = piece;
    return source_finish(item, request->length, &call->failure) ? READ_DONE : CHECK_FAILED;
}

static void on_delivered(struct request *request, bool ok) {
    if (ok)
        request_step_done(request);
    else
        request_drop(request);
}

static void on_read(struct io_op *op) {
    struct file_call *call = CONTAINER_OF(op, struct file_call, op);
    if (op->result < 0) /* the pool has no thread, and cannot start one */
        call->failure = (struct failure){.cause = FAILED_READ, .error_number = (int)-op->result};
    bool may_pass = op->result != CHECK_FAILED && file_error_may_pass(call->failure.error_number);
    if (op->result == READ_DONE)
        payload_deliver(call->request, on_delivered);
    else
        request_step_failed(call->request, call->failure, may_pass ? 0 : NEVER_RETRY);
}

static void files_transfer(struct request *request) {
    struct file_call *calls = request->worker->protocol_states[PROTOCOL_FILE];
    struct file_call *call = &calls[request->number];
    call->request = request;
    call->op = (struct io_op){.kind = IO_CALL, .call = read_in_pool, .done = on_read};
    worker_submit(request->worker, &call->op);
}

static int files_create(struct worker *worker) {
    worker->protocol_states[PROTOCOL_FILE] = calloc(worker->depth, sizeof(struct file_call));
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
