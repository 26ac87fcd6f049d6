/* A run: the threads that carry out a plan. One thread calls all of these functions. */
#pragma once
#include <stddef.h>

#include "core/worker.h"

struct run;

/* The resources that a thread obtained, and how busy it was. */
struct thread_facts {
    uintptr_t buffer_address;
    size_t buffer_bytes;
    unsigned ring_flags;
    bool registered_files, pinned;
    int pin_error, loop_error; /* errnos */
    int device_pin_error;
    uint64_t busy_ns;
};

/* Starts the threads, and returns when they are ready: 0, or minus an errno. */
int run_create(struct run **created, const struct plan *plan);
void run_start(struct run *run);
/* Returns whether every thread has finished. */
bool run_wait(struct run *run, uint64_t timeout_ns);
void run_halt(struct run *run);
bool run_halted(const struct run *run);
struct progress run_progress(const struct run *run);
/* It stands still while the kernel holds a thread, which then cannot notice its own timeouts. */
uint64_t run_oldest_tick_ns(const struct run *run);

/* Results. For a run that is stuck on its storage, they are what has been counted so far.
 * `directions` has a bit for each direction to be included. */
void run_counters(const struct run *run, unsigned directions, struct counters *counters);
void run_size_totals(const struct run *run, unsigned directions, unsigned size_class,
                     struct size_totals *totals);
struct io_totals run_target_totals(const struct run *run, unsigned target);
struct io_totals run_server_totals(const struct run *run, unsigned directions, unsigned server);
const struct worker *run_worker(const struct run *run, unsigned thread);
struct io_totals run_thread_totals(const struct run *run, unsigned directions, unsigned thread);
const struct queue *run_queue(const struct run *run, unsigned target);
const struct sessions *run_sessions(const struct run *run);
double run_passes_claimed(const struct run *run, unsigned target);
struct step_counters run_steps(struct run *run);
/* Another thread may call these two as well, and run_steps, run_progress and run_halt. */
void run_resume_steps(struct run *run, uint64_t resumed_ns, uint64_t next_pause);
uint64_t run_elapsed_ns(struct run *run);
struct thread_facts run_thread_facts(struct run *run, unsigned thread);
uint64_t run_cpu_ns(struct run *run);
/* The time for which the process did not run. Asking for it ends the watch. */
uint64_t run_stalled_ns(struct run *run);

/* Returns false, and frees nothing, while the kernel may still be using the buffers. The plan
 * must then stay alive too. */
bool run_destroy(struct run *run);

size_t run_buffer_bytes(unsigned threads, unsigned slots, size_t slot_bytes);
