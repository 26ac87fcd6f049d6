/* The order of a training run's reads: every sample of every target, shuffled anew in each epoch.
 */
#pragma once
#include "core/queue.h"

/* The threads that feed one real GPU, or all threads where there is none. Samples are dealt to the
 * groups in turn, so that a GPU on a slow link cannot leave its part to the others. */
struct gpu_group {
    /* Samples claimed << part_bits, plus units of the next. With streams, the bytes claimed. */
    alignas(64) _Atomic uint64_t cursor;
};

struct samples {
    const struct plan *plan;
    const struct queue *queues;
    uint64_t count, per_step;
    uint64_t first, end; /* how many an earlier run took; how many this one may */
    unsigned part_bits;  /* a sample is 1 << part_bits units, divided among its requests */
    struct gpu_group *gpu_groups;
    unsigned gpu_group_count;
};

/* Consecutive requests of one sample, which one thread makes. */
struct sample_claim {
    unsigned target;
    struct extent extent; /* of the next request */
    uint64_t step, requests, bytes, sample_units;
};

int samples_init(struct samples *samples, const struct plan *plan, const struct queue *queues);
void samples_destroy(struct samples *samples);

unsigned samples_gpu_group_of(const struct plan *plan, unsigned thread);
/* Returns false when the last step's samples have all been claimed. */
bool samples_claim(struct samples *samples, unsigned gpu_group, struct sample_claim *claim);
/* Describes the whole of a sample that `chance` picks, and claims nothing. */
void samples_pick_any(const struct samples *samples, uint64_t chance, struct sample_claim *sample);
double samples_epochs_claimed(const struct samples *samples);
