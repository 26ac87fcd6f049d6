/* Log-linear: 64 buckets to each doubling, so a bucket's middle is within 0.8% of its values. */
#pragma once
#include <stdint.h>

#define HISTOGRAM_STEP_BITS 6
#define HISTOGRAM_RANGE_BITS 42 /* 73 minutes, in nanoseconds */
#define HISTOGRAM_BUCKETS ((HISTOGRAM_RANGE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS)

struct histogram {
    uint64_t count, min, max;
    double sum; /* an overloaded, paced run would overflow an integer */
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void histogram_record(struct histogram *histogram, uint64_t value) {
    int shift = 63 - __builtin_clzll(value | 1 << HISTOGRAM_STEP_BITS) - HISTOGRAM_STEP_BITS;
    uint64_t bucket = ((uint64_t)shift << HISTOGRAM_STEP_BITS) + (value >> shift);
    histogram->buckets[bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1]++;
    if (!histogram->count++ || value < histogram->min)
        histogram->min = value;
    if (value > histogram->max)
        histogram->max = value;
    histogram->sum += (double)value;
}

void histogram_merge(struct histogram *into, const struct histogram *other);
uint64_t histogram_bucket_middle(unsigned bucket);
