/* Reading and writing, a piece at a time. */
#include <sys/param.h>

#include "core/payload.h"
#include "file/call.h"

#define SECTOR_BYTES 512

static void on_moved(struct io_op *op);

static void move_rest_of_piece(struct call *call) {
    struct request *request = call->request;
    struct io_op *op = &call->op;
    /* Even an empty file is read, to see that it is empty. */
    uint64_t length = padded(request, MAX(request->piece_bytes, 1));
    op->buffer = (device_files(request) ? request->destination : request->piece) + call->moved;
    op->offset = request->piece_offset + call->moved;
    op->length = length - call->moved;
    call_submit(call, request_writes(request) ? IO_WRITE : IO_READ, on_moved);
}

static void on_loaded(struct request *request, bool ok) {
    if (!ok)
        request_drop(request);
    else if (request->length)
        move_rest_of_piece(call_for(request));
    else
        request_step_done(request);
}

void file_transfer(struct request *request) {
    call_for(request)->moved = call_for(request)->moved_at_progress = 0;
    if (request_writes(request))
        payload_load(request, on_loaded);
    else
        move_rest_of_piece(call_for(request));
}

static void next_piece(struct request *request, bool ok) {
    if (ok && payload_is_last(request)) {
        request_step_done(request);
    } else if (!ok || request->timed_out || worker_halted(request->worker)) {
        request_drop(request);
    } else {
        payload_advance_after_transfer(request);
        file_transfer(request);
    }
}

static void finish_piece(struct request *request) {
    if (request_writes(request))
        next_piece(request, true);
    else if (request->writer)
        file_end_step_if_unchanged(call_for(request));
    else
        payload_deliver(request, next_piece);
}

/* A trickle of short transfers is no progress. */
static void continue_piece(struct call *call) {
    struct request *request = call->request;
    uint64_t progress_ns = request->progress_ns;
    if (request->timed_out) {
        request_drop(request);
        return;
    }
    move_rest_of_piece(call);
    if (call->moved - call->moved_at_progress <
        plan_fewest_bytes_per_timeout(request->worker->plan))
        request->progress_ns = progress_ns;
    else
        call->moved_at_progress = call->moved;
}

static void on_moved(struct io_op *op) {
    struct call *call = call_of(op);
    struct request *request = call->request;
    if (op->result < 0) {
        call_fail(call, request_writes(request) ? FAILED_WRITE : FAILED_READ);
        return;
    }
    call->moved += (uint64_t)op->result;
    request->worker->targets[request->object->target].totals.block_bytes +=
        roundup((uint64_t)op->result, folder_of(request)->device_block_bytes);
    if (call->moved > request->piece_bytes && !request_writes(request))
        call_fail_at(call, FAILED_TOO_LONG, request->object->size_bytes);
    else if (call->moved >= request->piece_bytes)
        finish_piece(request);
    else if (op->result && (folder_of(request)->buffered || call->moved % SECTOR_BYTES == 0))
        continue_piece(call);
    else /* direct I/O stops within a sector only at the end of the file */
        call_fail_at(call, FAILED_TOO_SHORT, request->piece_offset + call->moved);
}
