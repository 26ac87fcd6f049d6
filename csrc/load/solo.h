/* One file, read into host memory by the caller's own thread, where others would only add cost. */
#pragma once
#include "core/batch.h"

struct solo {
    struct slots slot;
    struct item *item;
    uint64_t read_bytes; /* the most in one call */
    uint64_t asked_bytes, done_bytes;
    struct failure failure;
};

enum solo_state {
    SOLO_READING,
    SOLO_OVER, /* the item has been read, or else offered to the threads in parts */
    SOLO_FAILED,
    SOLO_GIVEN_UP, /* for a fault that may pass; the item is again as it was given */
};

int solo_init(struct solo *solo);
void solo_destroy(struct solo *solo);

/* These block. The second goes on with an item that is SOLO_READING, for a bounded time. */
enum solo_state solo_begin(struct solo *solo, const struct plan *plan, struct item *item);
enum solo_state solo_advance(struct solo *solo);
