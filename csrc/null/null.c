#include "null/null.h"

#include <errno.h>
#include <stdlib.h>

#include "core/payload.h"
#include "core/worker.h"

/* Each piece still takes a turn of the loop and of the engine, as a real one does. */
struct null_call {
    struct io_op op;
    struct request *request;
};

static void null_transfer(struct request *request);

static void next_piece(struct request *request, bool ok) {
    if (ok && payload_is_last(request)) {
        request_step_done(request);
    } else if (!ok || worker_halted(request->worker)) {
        request_drop(request);
    } else {
        payload_advance_after_transfer(request);
        null_transfer(request);
    }
}

static void on_completed(struct io_op *op) {
    struct request *request = CONTAINER_OF(op, struct null_call, op)->request;
    if (request_writes(request))
        next_piece(request, true);
    else
        payload_deliver(request, next_piece);
}

static void submit(struct request *request, bool ok) {
    struct null_call *calls = request->worker->protocol_states[PROTOCOL_NULL];
    request->progress_ns = request->worker->now_ns;
    if (ok)
        request_submit(request, &calls[request->number].op);
    else
        request_drop(request);
}

static void null_transfer(struct request *request) {
    if (request_writes(request))
        payload_load(request, submit);
    else
        submit(request, true);
}

static int null_create(struct worker *worker) {
    static struct io_file no_file = {.fd = -1};
    struct null_call *calls = calloc(worker->depth, sizeof *calls);
    if (!(worker->protocol_states[PROTOCOL_NULL] = calls))
        return -ENOMEM;
    for (unsigned i = 0; i < worker->depth; i++) {
        calls[i].op = (struct io_op){.kind = IO_NOP, .file = &no_file, .done = on_completed};
        calls[i].request = &worker->requests[i];
    }
    return 0;
}

static void null_destroy(struct worker *worker) {
    free(worker->protocol_states[PROTOCOL_NULL]);
}

const struct protocol null_protocol = {
    .kind = PROTOCOL_NULL,
    .create = null_create,
    .open = request_step_done,
    .transfer = null_transfer,
    .close = request_step_done,
    .destroy = null_destroy,
};
