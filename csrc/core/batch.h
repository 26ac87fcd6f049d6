/* Reads into a caller's own arrays. A source's size is not known until its first request learns it,
 * and what that request does not cover is then divided into parts, which any thread may take. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "core/worker.h"

#define TO_THE_END UINT64_MAX
/* Parts end at multiples of this, as direct I/O needs. */
#define PART_ALIGNMENT_BYTES UINT64_C(4096)

/* One range of one source, and the memory that it goes to. */
struct item {
    const char *name;
    uint8_t *destination;
    uint64_t capacity_bytes;
    uint64_t offset, size_bytes; /* the size may be TO_THE_END until `size_known` */

    bool size_known; /* set by its first request, with the next two, which then never change */
    uint64_t source_bytes, version;

    uint64_t unclaimed_offset, part_bytes;
    struct item *next_divided;

    /* For files. */
    int fd;
    bool on_drive; /* the file takes direct reads, which do not block the submitter */
    _Atomic uint64_t unread_bytes;
};

struct batch {
    pthread_mutex_t lock;
    struct item *items;
    uint64_t count, begun;
    struct item *first_divided, *last_divided; /* those with unclaimed parts */
    /* Called with roughly how many requests have become ready, so that threads can be woken. */
    void (*on_work_ready)(struct batch *batch, uint64_t requests);
};

static inline struct item *item_of(const struct request *request) {
    return &request->worker->plan->batch->items[request->object->index];
}

/* Whether these bytes of the source were asked for, and so have room in the destination. */
static inline bool item_covers(const struct item *item, uint64_t offset, uint64_t length) {
    return item->size_known && item->size_bytes <= item->capacity_bytes && offset >= item->offset &&
           offset + length <= item->offset + item->size_bytes;
}

/* Call this with the batch's lock held. */
static inline bool batch_has_work(const struct batch *batch) {
    return batch->first_divided || batch->begun < batch->count;
}

/* Prepares one of the thread's idle requests. Returns NULL if nothing is ready just now. */
struct request *batch_next(struct worker *worker);

/* Records the source's size and a digest of its version, which is 0 if it has none. Returns false,
 * with the cause, if the range does not fit or the source has changed since it was recorded. */
bool item_note_source(struct item *item, uint64_t source_bytes, uint64_t version,
                      enum failure_cause *cause);

/* Queues the rest of an item, after its first `covered_bytes`, as parts that any thread may claim.
 * The item's size must be known. Any thread may call this. */
void batch_divide(struct batch *batch, struct item *item, uint64_t covered_bytes,
                  uint64_t part_bytes);

/* Calls item_note_source and batch_divide for a request that learns the size from its own reply.
 * The request is shortened if it reaches past the end of the source. */
bool batch_note_answer(struct request *request, uint64_t source_bytes, uint64_t version,
                       enum failure_cause *cause);
