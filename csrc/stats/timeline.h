/* What happened in each interval, in fixed memory: when it is full, the interval doubles. */
#pragma once
#include <stdint.h>

#define TIMELINE_POINTS 1024
#define TIMELINE_FIRST_INTERVAL_NS 100000000

struct timeline_point {
    uint64_t bytes, requests, errors;
};

struct timeline {
    unsigned doublings, used;
    struct timeline_point points[TIMELINE_POINTS];
};

static inline uint64_t timeline_interval_ns(const struct timeline *timeline) {
    return (uint64_t)TIMELINE_FIRST_INTERVAL_NS << timeline->doublings;
}

/* Adds a request that has completed with these bytes. */
void timeline_record(struct timeline *timeline, uint64_t elapsed_ns, uint64_t bytes);
void timeline_add(struct timeline *timeline, uint64_t elapsed_ns, struct timeline_point point);
/* `other` has nothing before `since_ns`, in these two. */
void timeline_merge(struct timeline *into, const struct timeline *other, uint64_t since_ns);
void timeline_clear(struct timeline *timeline, uint64_t since_ns);
