#include "gpu/context.h"

#include <errno.h>
#include <stdlib.h>

/* The primary context, which CuPy uses too. */
static cuda_result enter_context(struct gpu *gpu, int ordinal) {
    const struct cuda *cuda = gpu->cuda;
    cuda_result result;
    if ((result = cuda->cuInit(0)) || (result = cuda->cuDeviceGet(&gpu->device, ordinal)) ||
        (result = cuda->cuDevicePrimaryCtxRetain(&gpu->context, gpu->device)))
        return result;
    return cuda->cuCtxSetCurrent(gpu->context);
}

static cuda_result pin_slots(struct worker *worker, struct gpu *gpu) {
    const struct slots *slots = &worker->slots;
    bool mapped = worker->plan->device == &gpu_mapped;
    cuda_result result = gpu->cuda->cuMemHostRegister_v2(slots->memory, slots->memory_bytes,
                                                         mapped ? CUDA_HOST_DEVICE_MAP : 0);
    gpu->slots_pinned = !result;
    if (mapped)
        return result
                   ?: gpu->cuda->cuMemHostGetDevicePointer_v2(&gpu->slots_on_gpu, slots->memory, 0);
    worker->device_pin_error = result; /* the copies still work, blocking, and the run says so */
    return 0;
}

int gpu_create(struct worker *worker) {
    const struct cuda *cuda = cuda_library();
    if (!cuda)
        return cuda_error(CUDA_LIBRARY_MISSING);
    struct gpu *gpu = worker->device_state = calloc(1, sizeof *gpu);
    if (!gpu || !(gpu->calls = calloc(worker->depth, sizeof *gpu->calls)))
        return -ENOMEM;
    gpu->cuda = cuda;
    pthread_mutex_init(&gpu->copying, NULL);
    for (unsigned i = 0; i < worker->depth; i++)
        gpu->calls[i].request = &worker->requests[i];
    cuda_result result;
    if ((result = enter_context(gpu, worker->placement->gpu)) ||
        (result = cuda->cuStreamCreate(&gpu->stream, CUDA_STREAM_NON_BLOCKING)) ||
        (result = cuda->cuMemHostAlloc((void **)&gpu->check_results,
                                       worker->depth * sizeof *gpu->check_results,
                                       CUDA_HOST_DEVICE_MAP)) ||
        (result =
             cuda->cuMemHostGetDevicePointer_v2(&gpu->check_results_on_gpu, gpu->check_results, 0)))
        return cuda_error(result);
    for (unsigned i = 0; i < worker->depth; i++)
        if ((result = cuda->cuEventCreate(&gpu->calls[i].event, CUDA_EVENT_DISABLE_TIMING)))
            return cuda_error(result);
    if (worker->plan->device->files)
        return gpu_files_create(worker);
    return worker->plan->buffered ? 0 : cuda_error(pin_slots(worker, gpu));
}

void gpu_destroy(struct worker *worker) {
    struct gpu *gpu = worker->device_state;
    const struct cuda *cuda = gpu->cuda;
    if (gpu->stream) {
        cuda->cuStreamSynchronize(gpu->stream);
        cuda->cuStreamDestroy_v2(gpu->stream);
    }
    for (unsigned i = 0; gpu->calls && i < worker->depth && gpu->calls[i].event; i++)
        cuda->cuEventDestroy_v2(gpu->calls[i].event);
    gpu_files_destroy(worker);
    if (gpu->slots_pinned)
        cuda->cuMemHostUnregister(worker->slots.memory);
    if (gpu->check_results)
        cuda->cuMemFreeHost(gpu->check_results);
    if (gpu->context)
        cuda->cuDevicePrimaryCtxRelease_v2(gpu->device);
    free(gpu->calls);
    free(gpu);
}
