/* Bytes and requests per interval, in fixed memory: when it is full, the interval doubles. */
#pragma once
#include <stdint.h>

#define TIMELINE_POINTS 1024
#define TIMELINE_FIRST_INTERVAL_NS 100000000

struct timeline {
    unsigned doublings, used;
    uint64_t bytes[TIMELINE_POINTS], requests[TIMELINE_POINTS];
};

static inline uint64_t timeline_interval_ns(const struct timeline *timeline) {
    return (uint64_t)TIMELINE_FIRST_INTERVAL_NS << timeline->doublings;
}

void timeline_record(struct timeline *timeline, uint64_t elapsed_ns, uint64_t bytes);
void timeline_merge(struct timeline *into, const struct timeline *other);
