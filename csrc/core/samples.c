#include "core/samples.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "data/mix.h"
#include "data/shuffle.h"

static uint64_t samples_in(const struct queue *queue) {
    return queue->plan->training->packed ? queue->requests_per_pass : queue->set->count;
}

static unsigned first_on_same_gpu(const struct plan *plan, unsigned thread) {
    unsigned first = 0;
    while (plan->device && plan->placements[first].gpu != plan->placements[thread].gpu)
        first++;
    return first;
}

static unsigned gpu_groups_before(const struct plan *plan, unsigned thread) {
    unsigned gpu_groups = 0;
    for (unsigned i = 0; i < thread; i++)
        gpu_groups += first_on_same_gpu(plan, i) == i;
    return gpu_groups;
}

unsigned samples_gpu_group_of(const struct plan *plan, unsigned thread) {
    return gpu_groups_before(plan, first_on_same_gpu(plan, thread));
}

int samples_init(struct samples *samples, const struct plan *plan, const struct queue *queues) {
    const struct training *training = plan->training;
    *samples = (struct samples){.plan = plan,
                                .queues = queues,
                                .per_step = (uint64_t)training->gpus * training->batch,
                                .gpu_group_count = gpu_groups_before(plan, plan->threads)};
    if (!samples->per_step || !(training->steps || plan->duration_ns))
        return -EINVAL;
    for (unsigned i = 0; i < plan->set_count; i++) {
        samples->count += samples_in(&queues[i]);
        while (!training->packed && UINT64_C(1) << samples->part_bits < queues[i].most_parts)
            samples->part_bits++;
    }
    samples->first = (uint64_t)(plan->sets->start_passes * (double)samples->count + 0.5);
    if (!training->steps ||
        __builtin_mul_overflow(training->steps, samples->per_step, &samples->end))
        samples->end = UINT64_MAX;
    size_t bytes = samples->gpu_group_count * sizeof *samples->gpu_groups;
    if (!(samples->gpu_groups = aligned_alloc(alignof(struct gpu_group), bytes)))
        return -ENOMEM;
    memset(samples->gpu_groups, 0, bytes);
    return 0;
}

void samples_destroy(struct samples *samples) {
    free(samples->gpu_groups);
}

/* Describes the whole of the run's nth sample. */
static void find_sample(const struct samples *samples, uint64_t nth, struct sample_claim *claim) {
    struct extent *extent = &claim->extent;
    const struct queue *queue = samples->queues;
    uint64_t position = samples->first + nth;
    extent->pass = position / samples->count;
    uint64_t sample = shuffle(position % samples->count, samples->count, extent->pass);
    for (; sample >= samples_in(queue); queue++)
        sample -= samples_in(queue);
    bool packed = samples->plan->training->packed;
    uint64_t part = 0;
    if (packed)
        part = queue_find_request(queue, sample, extent);
    else
        queue_find_object(queue, sample, extent);
    extent->offset = part * queue->set->request_bytes;
    claim->target = (unsigned)(queue - samples->queues);
    claim->requests = packed ? 1 : extent->parts;
    claim->step = nth / samples->per_step;
}

void samples_pick_any(const struct samples *samples, uint64_t chance, struct sample_claim *sample) {
    find_sample(samples, mix64(chance) % samples->count, sample);
}

/* A sample is split only where a step has too few to keep every thread busy. */
static uint64_t largest_claim(const struct samples *samples, uint64_t parts) {
    const struct plan *plan = samples->plan;
    if (plan->threads == samples->gpu_group_count)
        return parts;
    return MAX(plan->concurrency / plan->threads, parts * samples->per_step / (2 * plan->threads));
}

bool samples_claim(struct samples *samples, unsigned gpu_group, struct sample_claim *claim) {
    _Atomic uint64_t *cursor = &samples->gpu_groups[gpu_group].cursor;
    uint64_t start = atomic_load_explicit(cursor, memory_order_relaxed), part;
    uint64_t whole = UINT64_C(1) << samples->part_bits;
    do {
        uint64_t nth = (start >> samples->part_bits) * samples->gpu_group_count + gpu_group;
        if (nth >= samples->end || !samples->count)
            return false;
        find_sample(samples, nth, claim);
        part = start & (whole - 1);
        uint64_t left = claim->requests - part;
        claim->requests = MIN(left, largest_claim(samples, claim->requests));
        claim->sample_units = claim->requests == left ? whole - part : claim->requests;
    } while (!atomic_compare_exchange_weak(cursor, &start, start + claim->sample_units));
    uint64_t request_bytes = samples->plan->sets[claim->target].request_bytes;
    claim->extent.offset += part * request_bytes;
    claim->bytes =
        MIN(claim->requests * request_bytes, claim->extent.object_bytes - claim->extent.offset);
    return true;
}

double samples_epochs_claimed(const struct samples *samples) {
    uint64_t claimed = samples->first;
    for (unsigned i = 0; i < samples->gpu_group_count; i++)
        claimed += samples->gpu_groups[i].cursor >> samples->part_bits;
    return samples->count ? (double)claimed / (double)samples->count : 0;
}
