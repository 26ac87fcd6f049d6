/* Threads that carry out one batch after another, and keep their buffers and connections between
 * them. Each starts when a batch first has work for it. One caller at a time uses a loader. */
#pragma once
#include "core/batch.h"

struct loader;

struct batch_outcome {
    int error; /* minus an errno, if a thread could not be set up or its engine failed */
    bool failed;
    struct failure failure; /* the first; its `object` is the item's number */
    int device_pin_error;
};

/* The plan has one set, and gets its `batch` from this. Returns NULL for lack of memory. */
struct loader *loader_create(struct plan *plan);

void loader_start(struct loader *loader, struct item *items, uint64_t count);
/* Returns whether the batch is over. Only then is nothing more written to its arrays. loader_start
 * and loader_wait may themselves read a single file, past the timeout: see inline_read.h. */
bool loader_wait(struct loader *loader, uint64_t timeout_ns);
void loader_halt(struct loader *loader);
/* Call this once for each batch, when it is over. */
struct batch_outcome loader_finish(struct loader *loader);

/* Call this between batches, and only in the process that created the loader. */
void loader_destroy(struct loader *loader);
