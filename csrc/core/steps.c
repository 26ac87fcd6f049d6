#include "core/steps.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "stats/clock.h"

#define FEWEST_TIMED_STEPS 2 /* utilisation leaves out the first */

int steps_init(struct steps *steps, const struct plan *plan, uint64_t units_per_step) {
    *steps = (struct steps){.plan = plan,
                            .buffer_count = (uint64_t)plan->training->prefetch + 1,
                            .units_per_step = units_per_step,
                            .pause = plan->training->first_pause,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    const struct training *training = plan->training;
    if (training->streams) {
        uint64_t more = howmany(training->ahead_bytes, training->step_bytes);
        steps->buffer_count += more;
        steps->unused_bytes = more * training->step_bytes - training->ahead_bytes;
    }
    size_t bytes = steps->buffer_count * sizeof *steps->buffers;
    if (!(steps->buffers = aligned_alloc(alignof(struct prefetch_buffer), bytes)))
        return -ENOMEM;
    memset(steps->buffers, 0, bytes);
    return 0;
}

void steps_destroy(struct steps *steps) {
    free(steps->buffers);
}

static struct prefetch_buffer *buffer_of(const struct steps *steps, uint64_t step) {
    return &steps->buffers[step % steps->buffer_count];
}

static bool buffer_is_known(const struct steps *steps, uint64_t step) {
    return step < atomic_load_explicit(&steps->timed, memory_order_acquire) + steps->buffer_count;
}

uint64_t steps_awaited_by(const struct steps *steps, uint64_t step, uint64_t sample_units) {
    const struct training *training = steps->plan->training;
    if (!training->streams)
        return step;
    uint64_t last_byte = step + MAX(sample_units, 1) - 1;
    return (last_byte + steps->unused_bytes) / training->step_bytes;
}

/* The time cannot change under the caller, whose own read the step is still waiting for. */
bool steps_buffer_free_time(const struct steps *steps, uint64_t step, uint64_t *free_ns) {
    if (!buffer_is_known(steps, step))
        return false;
    assert(step >= steps->timed);
    *free_ns = buffer_of(steps, step)->free_ns;
    return true;
}

static void wake_waiters(struct steps *steps) {
    for (struct step_waiter **link = &steps->waiters, *waiter; (waiter = *link);) {
        if (steps->over || buffer_is_known(steps, waiter->step)) {
            *link = waiter->next;
            io_complete_awaited(&waiter->op, 0);
        } else {
            link = &waiter->next;
        }
    }
}

void steps_await_buffer(struct steps *steps, struct step_waiter *waiter) {
    pthread_mutex_lock(&steps->lock);
    waiter->next = steps->waiters;
    steps->waiters = waiter;
    wake_waiters(steps);
    pthread_mutex_unlock(&steps->lock);
}

static void time_step(struct steps *steps, struct prefetch_buffer *buffer) {
    const struct plan *plan = steps->plan;
    struct step_counters *counters = &steps->counters;
    uint64_t ready_ns = MAX(counters->last_end_ns, steps->resumed_ns);
    uint64_t start_ns = MAX(ready_ns, buffer->full_ns);
    uint64_t end_ns = start_ns + plan->training->step_ns;
    if (counters->steps++) {
        counters->stall_ns += start_ns - ready_ns;
        counters->compute_ns += plan->training->step_ns;
    } else {
        counters->first_end_ns = end_ns;
    }
    counters->last_end_ns = buffer->free_ns = end_ns;
    buffer->full_ns = 0;
    atomic_store_explicit(&buffer->arrived, 0, memory_order_relaxed);
    atomic_store_explicit(&steps->timed, counters->steps, memory_order_release);
    if (!plan->training->steps && end_ns >= plan->duration_ns &&
        counters->steps >= FEWEST_TIMED_STEPS)
        steps->over = true;
}

static void time_full_steps(struct steps *steps) {
    while (!steps->over && (!steps->pause || steps->counters.steps < steps->pause) &&
           buffer_of(steps, steps->counters.steps)->full_ns)
        time_step(steps, buffer_of(steps, steps->counters.steps));
    wake_waiters(steps);
}

static void fill_buffer(struct steps *steps, uint64_t step, uint64_t sample_units,
                        uint64_t start_ns) {
    struct prefetch_buffer *buffer = buffer_of(steps, step);
    assert(step >= steps->timed && buffer_is_known(steps, step));
    uint64_t arrived = atomic_fetch_add(&buffer->arrived, sample_units) + sample_units;
    assert(arrived <= steps->units_per_step);
    if (arrived < steps->units_per_step)
        return;
    /* Read afresh: this thread's own idea of now may be older than another's last arrival. */
    uint64_t full_ns = MAX(monotonic_ns() - start_ns, 1);
    pthread_mutex_lock(&steps->lock);
    buffer->full_ns = full_ns;
    time_full_steps(steps);
    pthread_mutex_unlock(&steps->lock);
}

void steps_resume(struct steps *steps, uint64_t resumed_ns, uint64_t next_pause) {
    pthread_mutex_lock(&steps->lock);
    steps->resumed_ns = resumed_ns;
    steps->pause = next_pause;
    time_full_steps(steps);
    pthread_mutex_unlock(&steps->lock);
}

void steps_note_arrival(struct steps *steps, uint64_t step, uint64_t sample_units,
                        uint64_t start_ns) {
    const struct training *training = steps->plan->training;
    if (!training->streams) {
        fill_buffer(steps, step, sample_units, start_ns);
        return;
    }
    for (uint64_t at = step, end = step + sample_units, bytes; at < end; at += bytes) {
        bytes = MIN(end - at, training->step_bytes - at % training->step_bytes);
        fill_buffer(steps, at / training->step_bytes, bytes, start_ns);
    }
}

bool steps_end_after_failure(struct steps *steps, uint64_t elapsed_ns) {
    const struct plan *plan = steps->plan;
    struct step_counters *counters = &steps->counters;
    if (plan->training->steps || elapsed_ns < plan->duration_ns)
        return false;
    pthread_mutex_lock(&steps->lock);
    if (!steps->over && (counters->steps >= FEWEST_TIMED_STEPS ||
                         elapsed_ns >= plan->duration_ns + plan->timeout_ns)) {
        if (counters->steps && elapsed_ns > counters->last_end_ns) {
            counters->stall_ns += elapsed_ns - counters->last_end_ns;
            counters->last_end_ns = elapsed_ns;
        }
        steps->over = true;
        wake_waiters(steps);
    }
    pthread_mutex_unlock(&steps->lock);
    return steps->over;
}

struct step_counters steps_counters(struct steps *steps) {
    pthread_mutex_lock(&steps->lock);
    struct step_counters counters = steps->counters;
    pthread_mutex_unlock(&steps->lock);
    return counters;
}
