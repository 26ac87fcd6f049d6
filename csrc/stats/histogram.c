#include "stats/histogram.h"

void histogram_merge(struct histogram *into, const struct histogram *other) {
    if (!other->count)
        return;
    if (!into->count || other->min < into->min)
        into->min = other->min;
    if (other->max > into->max)
        into->max = other->max;
    into->count += other->count;
    into->sum += other->sum;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->buckets[i] += other->buckets[i];
}

uint64_t histogram_bucket_middle(unsigned bucket) {
    unsigned doubling = bucket >> HISTOGRAM_STEP_BITS, shift = doubling ? doubling - 1 : 0;
    uint64_t lowest = (uint64_t)(bucket - (shift << HISTOGRAM_STEP_BITS)) << shift;
    return lowest + ((uint64_t)1 << shift) / 2;
}
