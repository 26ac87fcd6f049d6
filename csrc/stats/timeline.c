#include "stats/timeline.h"

static void add(struct timeline *timeline, unsigned point, uint64_t bytes, uint64_t requests) {
    timeline->bytes[point] += bytes;
    timeline->requests[point] += requests;
    if (point >= timeline->used)
        timeline->used = point + 1;
}

static void double_interval(struct timeline *timeline) {
    unsigned used = timeline->used;
    timeline->used = 0;
    timeline->doublings++;
    for (unsigned point = 0; point < used; point++) {
        uint64_t bytes = timeline->bytes[point], requests = timeline->requests[point];
        timeline->bytes[point] = timeline->requests[point] = 0;
        add(timeline, point / 2, bytes, requests);
    }
}

void timeline_record(struct timeline *timeline, uint64_t elapsed_ns, uint64_t bytes) {
    uint64_t finest_point = elapsed_ns / TIMELINE_FIRST_INTERVAL_NS;
    while (finest_point >> timeline->doublings >= TIMELINE_POINTS)
        double_interval(timeline);
    add(timeline, (unsigned)(finest_point >> timeline->doublings), bytes, 1);
}

void timeline_merge(struct timeline *into, const struct timeline *other) {
    while (into->doublings < other->doublings)
        double_interval(into);
    unsigned shift = into->doublings - other->doublings;
    for (unsigned point = 0; point < other->used; point++)
        add(into, point >> shift, other->bytes[point], other->requests[point]);
}
