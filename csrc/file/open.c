/* Opening: create or open the file, give it its space, show it to the device. */
#include <errno.h>
#include <fcntl.h>

#include "file/call.h"

static void on_attached(struct io_op *op) {
    struct request *request = call_of(op)->request;
    if (op->result)
        request_step_failed(request, failure_of(op, FAILED_GPU), NEVER_RETRY);
    else
        request_step_done(request);
}

static void finish_opening(struct call *call) {
    if (device_files(call->request))
        call_submit(call, IO_CALL, on_attached);
    else if (call->request->writer)
        file_end_step_if_unchanged(call);
    else
        request_step_done(call->request);
}

static void on_allocated(struct io_op *op) {
    struct call *call = call_of(op);
    file_of(call->request)->allocated = !op->result;
    if (op->result && op->result != -EOPNOTSUPP)
        call_fail(call, FAILED_ALLOCATE);
    else
        finish_opening(call);
}

static void on_opened(struct io_op *op) {
    struct call *call = call_of(op);
    struct request *request = call->request;
    const struct object *object = request->object;
    if (op->result == -EPERM && op->open_flags & O_NOATIME) {
        files_of(request)->keep_atime = 0;
        file_open(request);
        return;
    }
    if (op->result < 0) {
        call_fail(call, FAILED_OPEN);
        return;
    }
    op->file->fd = (int)op->result;
    counters_of(request)->opens++;
    file_of(request)->allocated = object->pass > 0;
    /* Writes that extend a file run one at a time, which matters unless there is only one. */
    if (request_writes(request) && !object->pass && object->size_bytes > request->piece_bytes) {
        op->length = padded(request, object->size_bytes);
        call_submit(call, IO_ALLOCATE, on_allocated);
    } else {
        finish_opening(call);
    }
}

void file_open(struct request *request) {
    struct call *call = call_for(request);
    const struct object_set *set = request->object->set;
    /* When a run cycles, one thread's second pass may reach a name before another's first. */
    bool cycles = plan_cycles(request->worker->plan, set);
    int access = request_writes(request) ? O_WRONLY | O_CREAT | (cycles ? 0 : O_EXCL)
                                         : O_RDONLY | files_of(request)->keep_atime;
    call->op.open_flags = access | (folder_of(request)->buffered ? 0 : O_DIRECT) | O_NOFOLLOW;
    if (folder_of(request)->follows_links && !request_writes(request))
        call->op.open_flags &= ~O_NOFOLLOW;
    if (device_files(request)) /* cuFile refuses files that were opened with these */
        call->op.open_flags &= ~(O_NOATIME | O_NOFOLLOW);
    call->op.folder_fd = set->source ? folder_of(request)->partial_fd : folder_of(request)->fd;
    call->op.path = set->source ? file_partial_name(call)
                                : object_name(set, request->object->index, call->name);
    call->op.offset = 0;
    call_submit(call, IO_OPEN, on_opened);
}
