#include "file/call.h"

int64_t call_device(struct io_op *op) {
    const struct request *request = call_of(op)->request;
    const struct device_files *files = device_files(request);
    void **handle = &file_of(request)->device_handle;
    if (op->kind != IO_CALL)
        return files->move(request->worker, *handle, op);
    if (!*handle)
        return files->attach(request->worker, op->file->fd, handle);
    files->detach(request->worker, *handle);
    *handle = NULL;
    return 0;
}

void call_fail(struct call *call, enum failure_cause cause) {
    bool transient = file_error_is_transient(-call->op.result);
    request_step_failed(call->request, failure_of(&call->op, cause),
                        transient && cause != FAILED_ALLOCATE ? 0 : NEVER_RETRY);
}

void call_fail_at(struct call *call, enum failure_cause cause, uint64_t offset) {
    request_step_failed(call->request, (struct failure){.cause = cause, .offset = offset},
                        NEVER_RETRY);
}
