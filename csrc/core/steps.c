#include "core/steps.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "stats/clock.h"

#define FEWEST_TIMED_STEPS 2 /* utilisation leaves out the first */

int steps_init(struct steps *steps, const struct plan *plan, uint64_t batch_worth) {
    *steps = (struct steps){.plan = plan,
                            .places = (uint64_t)plan->training->prefetch + 1,
                            .batch_worth = batch_worth,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    size_t bytes = steps->places * sizeof *steps->batches;
    if (!(steps->batches = aligned_alloc(alignof(struct step_batch), bytes)))
        return -ENOMEM;
    memset(steps->batches, 0, bytes);
    return 0;
}

void steps_destroy(struct steps *steps) {
    free(steps->batches);
}

static struct step_batch *batch_of(const struct steps *steps, uint64_t step) {
    return &steps->batches[step % steps->places];
}

static bool place_is_known(const struct steps *steps, uint64_t step) {
    return step < atomic_load_explicit(&steps->timed, memory_order_acquire) + steps->places;
}

/* The time cannot change under the caller, whose own read the step is still waiting for. */
bool steps_place_free(const struct steps *steps, uint64_t step, uint64_t *free_ns) {
    if (!place_is_known(steps, step))
        return false;
    *free_ns = batch_of(steps, step)->free_ns;
    return true;
}

static void wake_waiters(struct steps *steps) {
    for (struct step_waiter **link = &steps->waiters, *waiter; (waiter = *link);) {
        if (steps->over || place_is_known(steps, waiter->step)) {
            *link = waiter->next;
            io_complete_awaited(&waiter->op, 0);
        } else {
            link = &waiter->next;
        }
    }
}

void steps_await_place(struct steps *steps, struct step_waiter *waiter) {
    pthread_mutex_lock(&steps->lock);
    waiter->next = steps->waiters;
    steps->waiters = waiter;
    wake_waiters(steps);
    pthread_mutex_unlock(&steps->lock);
}

static void time_step(struct steps *steps, struct step_batch *batch) {
    const struct plan *plan = steps->plan;
    struct step_tally *tally = &steps->tally;
    uint64_t start_ns = MAX(tally->last_end_ns, batch->whole_ns);
    uint64_t end_ns = start_ns + plan->training->step_ns;
    if (tally->steps++) {
        tally->stall_ns += start_ns - tally->last_end_ns;
        tally->compute_ns += plan->training->step_ns;
    } else {
        tally->first_end_ns = end_ns;
    }
    tally->last_end_ns = batch->free_ns = end_ns;
    batch->whole_ns = 0;
    atomic_store_explicit(&batch->arrived, 0, memory_order_relaxed);
    atomic_store_explicit(&steps->timed, tally->steps, memory_order_release);
    if (!plan->training->steps && end_ns >= plan->duration_ns && tally->steps >= FEWEST_TIMED_STEPS)
        steps->over = true;
}

void steps_note_arrival(struct steps *steps, uint64_t step, uint64_t worth, uint64_t start_ns) {
    struct step_batch *batch = batch_of(steps, step);
    if (atomic_fetch_add(&batch->arrived, worth) + worth < steps->batch_worth)
        return;
    /* Read afresh: this thread's own idea of now may be older than another's last arrival. */
    uint64_t whole_ns = MAX(monotonic_ns() - start_ns, 1);
    pthread_mutex_lock(&steps->lock);
    batch->whole_ns = whole_ns;
    while (!steps->over && (batch = batch_of(steps, steps->tally.steps))->whole_ns)
        time_step(steps, batch);
    wake_waiters(steps);
    pthread_mutex_unlock(&steps->lock);
}

struct step_tally steps_tally(struct steps *steps) {
    pthread_mutex_lock(&steps->lock);
    struct step_tally tally = steps->tally;
    pthread_mutex_unlock(&steps->lock);
    return tally;
}
