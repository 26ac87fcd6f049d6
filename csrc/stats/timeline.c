#include "stats/timeline.h"

static inline void add(struct timeline *timeline, unsigned index, struct timeline_point point) {
    timeline->points[index].bytes += point.bytes;
    timeline->points[index].requests += point.requests;
    timeline->points[index].errors += point.errors;
    if (index >= timeline->used)
        timeline->used = index + 1;
}

__attribute__((cold, noinline)) static void double_interval(struct timeline *timeline) {
    unsigned used = timeline->used;
    timeline->used = 0;
    timeline->doublings++;
    for (unsigned index = 0; index < used; index++) {
        struct timeline_point point = timeline->points[index];
        timeline->points[index] = (struct timeline_point){0};
        add(timeline, index / 2, point);
    }
}

static inline uint64_t index_at(const struct timeline *timeline, uint64_t elapsed_ns) {
    return elapsed_ns / TIMELINE_FIRST_INTERVAL_NS >> timeline->doublings;
}

static inline unsigned make_room(struct timeline *timeline, uint64_t elapsed_ns) {
    while (index_at(timeline, elapsed_ns) >= TIMELINE_POINTS)
        double_interval(timeline);
    return (unsigned)index_at(timeline, elapsed_ns);
}

void timeline_record(struct timeline *timeline, uint64_t elapsed_ns, uint64_t bytes) {
    add(timeline, make_room(timeline, elapsed_ns),
        (struct timeline_point){.bytes = bytes, .requests = 1});
}

void timeline_add(struct timeline *timeline, uint64_t elapsed_ns, struct timeline_point point) {
    add(timeline, make_room(timeline, elapsed_ns), point);
}

void timeline_merge(struct timeline *into, const struct timeline *other, uint64_t since_ns) {
    while (into->doublings < other->doublings)
        double_interval(into);
    unsigned shift = into->doublings - other->doublings;
    for (uint64_t index = index_at(other, since_ns); index < other->used; index++)
        add(into, (unsigned)(index >> shift), other->points[index]);
}

void timeline_clear(struct timeline *timeline, uint64_t since_ns) {
    for (uint64_t index = index_at(timeline, since_ns); index < timeline->used; index++)
        timeline->points[index] = (struct timeline_point){0};
    timeline->used = 0;
}
