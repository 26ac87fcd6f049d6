#include "stats/stalls.h"

#include <sys/prctl.h>

#include "stats/clock.h"

#define SLEEP_NS (20 * NS_PER_MS)
/* A busy machine's scheduler can make a thread that is ready wait for less than this. */
#define SHORTEST_STALL_NS (100 * NS_PER_MS)

static void note_lateness(struct stall_watch *watch) {
    uint64_t now_ns = monotonic_ns();
    if (now_ns >= watch->due_ns + SHORTEST_STALL_NS)
        watch->stalled_ns += now_ns - watch->due_ns;
    watch->due_ns = now_ns + SLEEP_NS;
}

static void *watch_main(void *argument) {
    struct stall_watch *watch = argument;
    prctl(PR_SET_NAME, "iobench-stalls");
    pthread_mutex_lock(&watch->lock);
    while (watch->state == WATCH_READY)
        pthread_cond_wait(&watch->changed, &watch->lock);
    while (watch->state == WATCH_RUNNING) {
        note_lateness(watch);
        struct timespec until = timespec_of(watch->due_ns);
        pthread_cond_timedwait(&watch->changed, &watch->lock, &until);
    }
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

int stall_watch_create(struct stall_watch *watch) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&watch->changed, &monotonic);
    pthread_mutex_init(&watch->lock, NULL);
    int error = pthread_create(&watch->thread, NULL, watch_main, watch);
    watch->has_thread = !error;
    return -error;
}

void stall_watch_start(struct stall_watch *watch) {
    pthread_mutex_lock(&watch->lock);
    watch->state = WATCH_RUNNING;
    watch->due_ns = monotonic_ns();
    pthread_cond_signal(&watch->changed);
    pthread_mutex_unlock(&watch->lock);
}

uint64_t stall_watch_stop(struct stall_watch *watch) {
    pthread_mutex_lock(&watch->lock);
    if (watch->state == WATCH_RUNNING)
        note_lateness(watch); /* the run may have ended before the watch has woken from a stall */
    watch->state = WATCH_STOPPED;
    uint64_t stalled_ns = watch->stalled_ns;
    pthread_cond_signal(&watch->changed);
    pthread_mutex_unlock(&watch->lock);
    return stalled_ns;
}

void stall_watch_destroy(struct stall_watch *watch) {
    if (!watch->has_thread)
        return;
    stall_watch_stop(watch);
    pthread_join(watch->thread, NULL);
    watch->has_thread = false;
}
