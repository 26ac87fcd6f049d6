/* A thread's buffers. The one that has been free longest is used next, so all of them are. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "debug/assertions.h"

/* What a plan's slot_headroom_bytes must be for a protocol that receives heads into its slots. */
#define SLOT_HEADROOM_BYTES (16 * 1024)

struct slots {
    uint8_t *memory;
    size_t memory_bytes;
    uint8_t **free; /* a ring; for assertions, the entries of slots in use are NULL */
    unsigned count, take_at, return_at;
};

/* The memory that `count` slots take. */
size_t slots_memory_bytes(unsigned count, size_t slot_bytes);
int slots_init(struct slots *slots, unsigned count, size_t slot_bytes, bool huge_pages);
/* Divides memory that the caller owns into slots. */
int slots_init_within(struct slots *slots, uint8_t *memory, unsigned count, size_t slot_bytes);
/* Faults the pages in before the run is timed, on the calling thread's NUMA node. */
void slots_touch(uint8_t *memory, size_t bytes);
void slots_destroy(struct slots *slots);

/* There are at least as many slots as requests, and a request holds one: none ever waits. */
static inline uint8_t *slots_take(struct slots *slots) {
    uint8_t *slot = slots->free[slots->take_at];
    assert(slot);
    FOR_ASSERTIONS(slots->free[slots->take_at] = NULL);
    if (++slots->take_at == slots->count)
        slots->take_at = 0;
    return slot;
}

static inline void slots_return(struct slots *slots, uint8_t *slot) {
    assert(slot && !slots->free[slots->return_at]);
    slots->free[slots->return_at++] = slot;
    if (slots->return_at == slots->count)
        slots->return_at = 0;
}

/* Returns a slot so that it is the next one taken, and no more are touched than are needed. */
static inline void slots_return_for_next(struct slots *slots, uint8_t *slot) {
    slots->take_at = (slots->take_at ?: slots->count) - 1;
    assert(slot && !slots->free[slots->take_at]);
    slots->free[slots->take_at] = slot;
}
