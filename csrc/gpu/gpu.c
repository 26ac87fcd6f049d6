/* Copies and kernels for one piece. The loop never waits for them. */
#include <sys/param.h>

#include "core/payload.h"
#include "core/zeros.h"
#include "gpu/waiting.h"

#define BLOCK_THREADS 256
#define BYTES_PER_THREAD 64

static struct gpu *gpu_of(const struct request *request) {
    return request->worker->device_state;
}

static struct gpu_call *call_for(const struct request *request) {
    return &gpu_of(request)->calls[request->number];
}

/* Where kernels find the piece. */
static cuda_address address_of(const struct request *request) {
    if (request->worker->plan->device != &gpu_mapped)
        return (uintptr_t)request->destination;
    return gpu_of(request)->slots_on_gpu + (size_t)(request->piece - request->worker->slots.memory);
}

static cuda_result launch(const struct request *request, enum kernel kernel) {
    const struct gpu *gpu = gpu_of(request);
    struct contents contents = payload_contents(request);
    uint64_t values[] = {address_of(request), request->piece_bytes, request->piece_offset,
                         gpu->check_results_on_gpu + request->number * sizeof(struct check_result)};
    void *arguments[] = {&values[0], &values[1], &values[2], &values[3], &contents};
    uint64_t blocks = kernel == KERNEL_CHECK_ENDS || kernel == KERNEL_FIND_DATA
                          ? 1
                          : howmany(request->piece_bytes, BLOCK_THREADS * BYTES_PER_THREAD);
    return gpu->cuda->cuLaunchKernel(request->worker->placement->kernels[kernel], (unsigned)blocks,
                                     1, 1, BLOCK_THREADS, 1, 1, 0, gpu->stream, arguments, NULL);
}

static int64_t copy_blocking(struct io_op *op) {
    const struct request *request = CONTAINER_OF(op, struct gpu_call, op)->request;
    struct gpu *gpu = gpu_of(request);
    const struct cuda *cuda = gpu->cuda;
    cuda_address destination = (uintptr_t)request->destination;
    cuda_result result = cuda->cuCtxSetCurrent(gpu->context);
    pthread_mutex_lock(&gpu->copying);
    if (!result && request_writes(request))
        result = cuda->cuMemcpyDtoH_v2(request->piece, destination, request->piece_bytes);
    else if (!result) /* the copy returns once it is staged, which is before it has arrived */
        result = cuda->cuMemcpyHtoD_v2(destination, request->piece, request->piece_bytes)
                     ?: cuda->cuStreamSynchronize(NULL);
    pthread_mutex_unlock(&gpu->copying);
    return cuda_error(result);
}

static void copy_in_pool(struct request *request, void (*done)(struct io_op *)) {
    struct gpu_call *call = call_for(request);
    call->op = (struct io_op){.kind = IO_CALL, .call = copy_blocking, .done = done};
    request_submit(request, &call->op);
}

static void on_finished(struct io_op *op) {
    struct request *request = CONTAINER_OF(op, struct gpu_call, op)->request;
    const struct check_result *found = &gpu_of(request)->check_results[request->number];
    uint64_t wrong = found->wrong_offset_plus_one;
    if (!op->result && call_for(request)->zeros_weight)
        zeros_count(request, call_for(request)->zeros_weight, found->zeros);
    struct failure failure = {.cause = op->result ? FAILED_GPU : FAILED_WRONG_BYTES,
                              .error_number = (int)-op->result,
                              .offset = op->result ? request->piece_offset : wrong - 1};
    payload_moved(request, op->result || wrong ? &failure : NULL);
}

/* Reads */

/* `queued`: a copy is on the stream, so there is something to wait for in any case. */
static void examine(struct request *request, cuda_result result, bool queued) {
    const struct plan *plan = request->worker->plan;
    bool checks_ends = device_checks_ends(plan);
    bool checks = checks_ends || plan->check == CHECK_EVERY_BYTE;
    if (!result && plan->consume)
        result = launch(request, KERNEL_CONSUME);
    if (!result && checks)
        result = launch(request, checks_ends ? KERNEL_CHECK_ENDS : KERNEL_CHECK);
    unsigned weight = plan->device->files ? zeros_weight(request) : 0;
    call_for(request)->zeros_weight = weight;
    if (!result && weight)
        result = launch(request, KERNEL_FIND_DATA);
    if (queued || checks || weight || plan->consume)
        gpu_await_stream(request, result, on_finished);
    else
        payload_moved(request, NULL);
}

static void on_copied_in(struct io_op *op) {
    if (op->result)
        on_finished(op);
    else
        examine(CONTAINER_OF(op, struct gpu_call, op)->request, 0, false);
}

static void gpu_deliver(struct request *request) {
    struct gpu *gpu = gpu_of(request);
    gpu->check_results[request->number] = (struct check_result){0};
    if (request->worker->plan->device != &gpu_copied)
        examine(request, 0, false);
    else if (gpu->slots_pinned)
        examine(request,
                gpu->cuda->cuMemcpyHtoDAsync_v2((uintptr_t)request->destination, request->piece,
                                                request->piece_bytes, gpu->stream),
                true);
    else
        copy_in_pool(request, on_copied_in);
}

/* Writes */

static void on_made(struct io_op *op) {
    if (op->result)
        on_finished(op);
    else
        copy_in_pool(CONTAINER_OF(op, struct gpu_call, op)->request, on_finished);
}

static void gpu_load(struct request *request) {
    struct gpu *gpu = gpu_of(request);
    bool copies = request->worker->plan->device == &gpu_copied;
    gpu->check_results[request->number].wrong_offset_plus_one = 0;
    call_for(request)->zeros_weight = 0;
    cuda_result result = launch(request, KERNEL_MAKE);
    if (!result && copies && gpu->slots_pinned)
        result = gpu->cuda->cuMemcpyDtoHAsync_v2(request->piece, (uintptr_t)request->destination,
                                                 request->piece_bytes, gpu->stream);
    gpu_await_stream(request, result, copies && !gpu->slots_pinned ? on_made : on_finished);
}

#define GPU_DEVICE gpu_create, gpu_deliver, gpu_load, gpu_poll, gpu_destroy
const struct device gpu_copied = {GPU_DEVICE, NULL}, gpu_mapped = {GPU_DEVICE, NULL},
                    gpu_direct = {GPU_DEVICE, &gpu_files};
