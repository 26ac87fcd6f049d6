/* Reads one file into host memory on the caller's own thread, where others would only add cost. */
#pragma once
#include "core/batch.h"

struct inline_read {
    struct slots slot;
    struct item *item;
    uint64_t read_bytes; /* the most in one call */
    uint64_t asked_bytes, done_bytes;
    struct failure failure;
};

enum inline_read_state {
    INLINE_READING,
    INLINE_DONE, /* the item has been read, or handed to the threads in parts */
    INLINE_FAILED,
    INLINE_RETRY_ON_THREADS, /* after a transient error; the item has been reset */
};

int inline_read_init(struct inline_read *inline_read);
void inline_read_destroy(struct inline_read *inline_read);

/* Both block. Call inline_read_advance while the state is INLINE_READING: each call makes one read
 * of bounded length. */
enum inline_read_state inline_read_begin(struct inline_read *inline_read, const struct plan *plan,
                                         struct item *item);
enum inline_read_state inline_read_advance(struct inline_read *inline_read);
