/* What a thread holds on its GPU. */
#pragma once
#include <pthread.h>

#include "core/worker.h"
#include "gpu/driver.h"
#include "gpu/gpu.h"

/* A request's work on the GPU. */
struct job {
    struct io_op op;
    struct request *request;
    uint64_t queued_ns;
    cuda_event event; /* if it was recorded, it stands for the jobs before this one too */
    bool recorded;
    cuda_result record_result;
};

/* Written by kernels, in host memory. */
struct verdict {
    uint64_t wrong_offset_plus_one, scratch;
};

struct gpu {
    const struct cuda *cuda;
    int device;
    cuda_context context;
    cuda_stream stream;
    pthread_mutex_t
        copying; /* the driver waits by spinning: let one thread do it, as in a loader */
    struct job *jobs;
    struct io_list waiting; /* for the stream, in its order */
    uint64_t bytes_since_event, ask_at_ns;
    struct verdict *verdicts;
    cuda_address verdicts_on_gpu, slots_on_gpu;
    bool slots_pinned;
    unsigned registered_buffers; /* with cuFile */
};

int gpu_create(struct worker *worker);
void gpu_destroy(struct worker *worker);

static inline int cuda_error(cuda_result result) {
    return result ? -(CUDA_ERROR_BASE + result) : 0;
}

extern const struct device_files gpu_files;
int gpu_files_create(struct worker *worker);
void gpu_files_destroy(struct worker *worker);
