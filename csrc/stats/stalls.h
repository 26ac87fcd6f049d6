/* Measures the time for which this process did not run, by how late a sleeping thread wakes. That
 * thread does nothing else, so neither the storage, the GIL nor a terminal can hold it up. */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct stall_watch {
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    enum { WATCH_READY, WATCH_RUNNING, WATCH_STOPPED } state;
    uint64_t due_ns, stalled_ns;
};

/* Returns 0 or minus an errno. The thread inherits the caller's signal mask. */
int stall_watch_create(struct stall_watch *watch);
void stall_watch_start(struct stall_watch *watch);
/* Any thread may call this, and more than once. Returns the time stalled since the start. */
uint64_t stall_watch_stop(struct stall_watch *watch);
/* This is safe on a zeroed watch, and more than once. */
void stall_watch_destroy(struct stall_watch *watch);
