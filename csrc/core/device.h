/* Memory that the CPU cannot simply copy to: a GPU's. Work on it ends later, through the loop. */
#pragma once
#include "core/request.h"

/* A CUDA or cuFile error is reported as -(base + the library's own code). */
#define CUDA_ERROR_BASE 100000
#define CUFILE_ERROR_BASE 200000

/* Moves bytes between a file and device memory, past the slots. These block, and run in the pool.
 * They return a count or 0, or a negative result. */
struct device_files {
    int64_t (*attach)(const struct worker *worker, int fd, void **handle);
    int64_t (*move)(const struct worker *worker, void *handle, const struct io_op *op);
    void (*detach)(const struct worker *worker, void *handle);
};

struct device {
    int (*create)(struct worker *worker);
    /* `deliver` takes a piece that was read to its destination. `load` generates a piece that is to
     * be written and brings it to its slot. Each ends in one call of payload_moved. */
    void (*deliver)(struct request *request);
    void (*load)(struct request *request);
    /* Called in each turn of the loop, before it waits. Returns when it needs its next turn. */
    uint64_t (*poll)(struct worker *worker);
    void (*destroy)(struct worker *worker);
    const struct device_files *files; /* NULL unless the path is direct */
};

/* Bytes that bypass the slots can be checked only on the device. */
static inline bool device_checks_ends(const struct plan *plan) {
    return plan->check == CHECK_ENDS && (plan->check_ends_on_device || plan->device->files);
}
