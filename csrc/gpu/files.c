/* The paths direct and compat: cuFile between a file and the thread's part of the destination. */
#include <errno.h>

#include "gpu/context.h"
#include "gpu/storage.h"

static int cufile_error(cufile_status status) {
    return status.err ? -(CUFILE_ERROR_BASE + status.err) : 0;
}

static uint64_t registered_bytes(const struct worker *worker) {
    const struct thread_placement *placement = worker->placement;
    return (worker->plan->register_each_slot ? 1 : placement->destination_slots) *
           placement->destination_slot_bytes;
}

int gpu_files_create(struct worker *worker) {
    const struct thread_placement *placement = worker->placement;
    struct gpu *gpu = worker->device_state;
    if (!cufile_library())
        return cuda_error(CUDA_LIBRARY_MISSING);
    uint64_t bytes = registered_bytes(worker);
    int error = 0;
    for (uint64_t at = 0;
         !error && at < placement->destination_slots * placement->destination_slot_bytes;
         at += bytes) {
        error = cufile_error(
            cufile_library()->cuFileBufRegister(placement->destination + at, bytes, 0));
        gpu->registered_buffers += !error;
    }
    return error;
}

void gpu_files_destroy(struct worker *worker) {
    const struct gpu *gpu = worker->device_state;
    for (unsigned i = 0; i < gpu->registered_buffers; i++)
        cufile_library()->cuFileBufDeregister(worker->placement->destination +
                                              i * registered_bytes(worker));
}

/* A thread of the pool has no context until it is given one. */
static int enter(const struct worker *worker) {
    const struct gpu *gpu = worker->device_state;
    return cuda_error(gpu->cuda->cuCtxSetCurrent(gpu->context));
}

static int64_t attach(const struct worker *worker, int fd, void **handle) {
    cufile_description description = {0};
    description.type = CUFILE_OPAQUE_FD;
    description.handle.fd = fd;
    return enter(worker)
               ?: cufile_error(cufile_library()->cuFileHandleRegister(handle, &description));
}

static int64_t move(const struct worker *worker, void *handle, const struct io_op *op) {
    const struct cufile *cufile = cufile_library();
    /* cuFile uses DMA only if given the exact address that was registered, plus an offset. */
    uint8_t *base = op->buffer - (uint64_t)(op->buffer - worker->placement->destination) %
                                     registered_bytes(worker);
    int error = enter(worker);
    if (error)
        return error;
    ssize_t result =
        op->kind == IO_READ
            ? cufile->cuFileRead(handle, base, op->length, (off_t)op->offset, op->buffer - base)
            : cufile->cuFileWrite(handle, base, op->length, (off_t)op->offset, op->buffer - base);
    return result >= 0 ? result : result == -1 ? -(errno ?: EIO) : result - CUFILE_ERROR_BASE;
}

static void detach(const struct worker *worker, void *handle) {
    enter(worker);
    cufile_library()->cuFileHandleDeregister(handle);
}

const struct device_files gpu_files = {attach, move, detach};
