/* What a thread holds on its GPU. */
#pragma once
#include <pthread.h>

#include "core/worker.h"
#include "core/zeros.h"
#include "gpu/driver.h"
#include "gpu/gpu.h"

/* A request's work on the GPU. */
struct gpu_call {
    struct io_op op;
    struct request *request;
    uint64_t queued_ns;
    cuda_event event; /* once recorded, it also covers the calls before this one */
    bool recorded;
    unsigned zeros_weight; /* not 0 while a kernel samples its piece */
    cuda_result record_result;
};

/* Written by kernels, in host memory. */
struct check_result {
    uint64_t wrong_offset_plus_one, scratch;
    struct zeros_findings zeros;
};

struct gpu {
    const struct cuda *cuda;
    int device;
    cuda_context context;
    cuda_stream stream;
    /* The driver spins during a blocking copy, so only one thread makes one at a time. */
    pthread_mutex_t copying;
    struct gpu_call *calls;
    struct io_list waiting; /* for the stream, in its order */
    uint64_t bytes_since_event, next_poll_ns;
    struct check_result *check_results;
    cuda_address check_results_on_gpu, slots_on_gpu;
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
