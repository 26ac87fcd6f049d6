/* The step clock of a training run. Nothing sleeps through a step: its end is computed as soon as
 * its bytes, and those of the steps before it, have arrived. */
#pragma once
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "core/plan.h"
#include "io/io.h"

/* Utilisation is compute_ns over compute_ns + stall_ns. Both leave out the first step. */
struct step_counters {
    uint64_t steps, compute_ns, stall_ns;
    uint64_t first_end_ns, last_end_ns; /* from the start of the run */
};

/* Stands for the memory that holds one step's samples, on all GPUs. Steps use these in rotation. */
struct prefetch_buffer {
    alignas(64) _Atomic uint64_t arrived; /* in sample units */
    uint64_t full_ns;                     /* when the last sample arrived; 0 until then */
    uint64_t free_ns;                     /* the end of the step that used it before */
};

/* A thread that needs to know when a step ends. */
struct step_waiter {
    struct io_op op; /* an IO_AWAIT */
    uint64_t step;
    struct step_waiter *next;
};

struct steps {
    const struct plan *plan;
    struct prefetch_buffer *buffers;
    uint64_t buffer_count, units_per_step;
    uint64_t unused_bytes;  /* with streams: by how much the buffers exceed what is read ahead */
    _Atomic uint64_t timed; /* steps whose end is known */
    atomic_bool over;       /* the last step of a timed run is among those */

    pthread_mutex_t lock; /* taken once for each step, and to wait for one */
    struct step_counters counters;
    struct step_waiter *waiters;
    uint64_t pause;      /* no more than this many steps are timed until steps_resume; 0: any */
    uint64_t resumed_ns; /* no step starts before it, and waiting for it is no stall */
};

int steps_init(struct steps *steps, const struct plan *plan, uint64_t units_per_step);
void steps_destroy(struct steps *steps);

/* Returns the step whose buffer a request needs. It and steps_note_arrival take the request's
 * training_step and sample_units. */
uint64_t steps_awaited_by(const struct steps *steps, uint64_t step, uint64_t sample_units);
/* Gives the time into the run at which `step` has a free buffer. Returns false if not yet known. */
bool steps_buffer_free_time(const struct steps *steps, uint64_t step, uint64_t *free_ns);
/* Completes the waiter's operation once that time is known for its step, or never will be. */
void steps_await_buffer(struct steps *steps, struct step_waiter *waiter);
void steps_note_arrival(struct steps *steps, uint64_t step, uint64_t sample_units,
                        uint64_t start_ns);
/* Ends a timed run whose time is up, in which a step may otherwise wait for ever on failing reads.
 * That wait counts as a stall. Returns whether the run is over. */
bool steps_end_after_failure(struct steps *steps, uint64_t elapsed_ns);
/* Ends a pause, from any thread. The next step starts at `resumed_ns` or later. */
void steps_resume(struct steps *steps, uint64_t resumed_ns, uint64_t next_pause);

struct step_counters steps_counters(struct steps *steps);
