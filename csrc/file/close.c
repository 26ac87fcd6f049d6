/* Closing: cut off the padding, flush the file, flush its name, uncache it, close. */
#include <errno.h>
#include <string.h>

#include "file/call.h"

static void on_closing_step(struct io_op *op);

/* Only generated files are ours to drop from the cache. */
static bool leaves_cache_for_next_pass(const struct request *request) {
    const struct plan *plan = request->worker->plan;
    return folder_of(request)->buffered && !request_writes(request) &&
           !request->object->set->names && plan_cycles(plan, request->object->set) &&
           !worker_halted(request->worker);
}

static void close_from(struct call *call, enum io_kind first) {
    struct request *request = call->request;
    const struct object *object = request->object;
    bool finishing = request_writes(request) && !call->incomplete;
    bool flushing = finishing && request->worker->plan->durable;
    if (file_of(request)->device_handle) {
        call_submit(call, IO_CALL, on_closing_step);
    } else if (finishing && first <= IO_TRUNCATE &&
               padded(request, object->size_bytes) != object->size_bytes) {
        call->op.length = object->size_bytes;
        call_submit(call, IO_TRUNCATE, on_closing_step);
    } else if (flushing && first <= IO_SYNC) {
        call_submit(call, IO_SYNC, on_closing_step);
    } else if (flushing && first <= IO_SYNC_FOLDER && folder_of(request)->sync_names &&
               !object->pass) {
        call->op.folder_fd = folder_of(request)->fd;
        call->op.path = object_name(request->object->set, object->index, call->name);
        *strchr(call->name, '/') = '\0';
        call_submit(call, IO_SYNC_FOLDER, on_closing_step);
    } else if (first <= IO_DROP_CACHE && leaves_cache_for_next_pass(request)) {
        const struct plan *plan = request->worker->plan;
        bool scattered = plan->training ? plan->training->packed : plan->random;
        call->op.offset = scattered ? 0 : object->first_offset;
        call->op.length =
            scattered ? 0
                      : (object->parts_done + object->parts_failed) * object->set->request_bytes;
        call_submit(call, IO_DROP_CACHE, on_closing_step);
    } else {
        call_submit(call, IO_CLOSE, on_closing_step);
    }
}

static void on_closing_step(struct io_op *op) {
    struct call *call = call_of(op);
    /* EINVAL: this filesystem has no such thing as flushing a folder. A cache that stays shows as a
     * warning. */
    bool excused =
        op->kind == IO_DROP_CACHE || (op->kind == IO_SYNC_FOLDER && op->result == -EINVAL);
    if (op->result < 0 && !excused) {
        enum failure_cause cause = op->kind == IO_TRUNCATE ? FAILED_TRUNCATE
                                   : op->kind == IO_CLOSE  ? FAILED_CLOSE
                                                           : FAILED_SYNC;
        request_record_failure(call->request, failure_of(op, cause));
        call->incomplete = true;
    }
    if (op->kind != IO_CLOSE) {
        close_from(call, op->kind + 1);
        return;
    }
    op->file->fd = -1;
    if (call->incomplete || call->request->timed_out)
        request_drop(call->request);
    else
        request_step_done(call->request);
}

void file_close(struct request *request) {
    struct call *call = call_for(request);
    call->op.offset = 0;
    bool lacks_parts = request->reader && request->object->parts_done < request->object->parts;
    call->incomplete = lacks_parts || (request_writes(request) && worker_halted(request->worker));
    if (file_of(request)->file.fd < 0)
        request_drop(request);
    else if (request->reader && !call->incomplete)
        file_publish(call);
    else
        close_from(call, IO_TRUNCATE);
}
