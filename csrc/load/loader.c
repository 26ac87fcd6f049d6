#include "load/loader.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "core/device.h"
#include "load/files.h"
#include "load/inline_read.h"
#include "load/source.h"
#include "stats/clock.h"

struct loader_thread {
    struct loader *loader;
    pthread_t id;
    pthread_cond_t woken;
    bool started, active;
};

/* The batch's lock guards `active`, `busy`, `closing` and `outcome` too. */
struct loader {
    struct shared shared;
    struct queue queue; /* stays empty: the batch has the work */
    struct batch batch;
    const struct plan *plan;
    struct inline_read inline_read;
    bool reads_inline; /* the caller's own thread is reading the batch */

    pthread_cond_t all_idle;
    unsigned busy;
    bool closing;
    bool has_batch; /* for assertions: between loader_start and loader_finish */
    struct batch_outcome outcome;
    struct loader_thread threads[];
};

static void end_worker(struct worker *worker) {
    if (!worker)
        return;
    /* Only a failed engine leaves requests in flight. Its pool's threads use the protocol's and the
     * device's state, so they must end first. */
    if (worker->in_flight) {
        files_await_ring(worker);
        worker->plan->engine->destroy(worker->io);
        worker->io = NULL;
    }
    worker_destroy(worker);
    free(worker);
}

/* Returns 0 or minus an errno. After an error there is no worker, until the next call. */
static int run_worker(struct loader_thread *thread, struct worker **kept) {
    struct loader *loader = thread->loader;
    int error = 0;
    if (!*kept) {
        if (!(*kept = calloc(1, sizeof **kept)))
            return -ENOMEM;
        (*kept)->plan = loader->plan;
        (*kept)->shared = &loader->shared;
        error = worker_init(*kept, (unsigned)(thread - loader->threads));
    }
    if (error || (error = worker_run(*kept, monotonic_ns()))) {
        loader_halt(loader);
        end_worker(*kept);
        *kept = NULL;
    }
    return error;
}

static void collect_outcome(struct batch_outcome *outcome, struct worker *worker) {
    struct counters *counters = &worker->counters[PLAN_READ];
    if (counters->errors && !outcome->failed) {
        outcome->failed = true;
        outcome->failure = counters->failures[0];
    }
    counters->errors = counters->failure_count = 0;
    outcome->device_pin_error = outcome->device_pin_error ?: worker->device_pin_error;
}

static void *thread_main(void *argument) {
    struct loader_thread *thread = argument;
    struct loader *loader = thread->loader;
    pthread_mutex_t *lock = &loader->batch.lock;
    struct worker *worker = NULL;
    prctl(PR_SET_NAME, "iobench-loader");
    prctl(PR_SET_TIMERSLACK, 1); /* a GPU's copies are awaited in very short sleeps */
    pthread_mutex_lock(lock);
    while (!loader->closing) {
        if (!thread->active) {
            pthread_cond_wait(&thread->woken, lock);
        } else if (batch_has_work(&loader->batch) && !loader->shared.halted &&
                   !loader->outcome.error) {
            pthread_mutex_unlock(lock);
            int error = run_worker(thread, &worker);
            pthread_mutex_lock(lock);
            if (error)
                loader->outcome.error = error;
            else
                collect_outcome(&loader->outcome, worker);
        } else {
            assert(loader->busy);
            thread->active = false;
            if (!--loader->busy) {
                pthread_mutex_unlock(lock); /* or the caller would wake only to wait for it */
                pthread_cond_signal(&loader->all_idle);
                pthread_mutex_lock(lock);
            }
        }
    }
    pthread_mutex_unlock(lock);
    end_worker(worker);
    return NULL;
}

static int start_thread(struct loader_thread *thread) {
    sigset_t all, before; /* signals are for the caller */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread->id, NULL, thread_main, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    thread->started = !error;
    return -error;
}

/* Call this with the lock held. Returns whether the thread was idle, and must now be signalled. */
static bool activate_thread(struct loader *loader, struct loader_thread *thread) {
    if (thread->active || loader->outcome.error)
        return false;
    if (!thread->started && (loader->outcome.error = start_thread(thread))) {
        loader_halt(loader);
        return false;
    }
    assert(loader->has_batch && loader->busy < loader->plan->threads);
    thread->active = true;
    loader->busy++;
    return true;
}

/* The first threads are woken first, so that small batches keep meeting the same connections. */
static void wake_threads(struct batch *batch, uint64_t requests) {
    struct loader *loader = CONTAINER_OF(batch, struct loader, batch);
    const struct plan *plan = loader->plan;
    for (unsigned i = 0; requests && i < plan->threads; i++) {
        pthread_mutex_lock(&batch->lock);
        bool active = activate_thread(loader, &loader->threads[i]);
        pthread_mutex_unlock(&batch->lock);
        if (active) {
            pthread_cond_signal(&loader->threads[i].woken);
            requests -= MIN(requests, plan_portion(plan->concurrency, i, plan->threads));
        }
    }
}

struct loader *loader_create(struct plan *plan) {
    size_t bytes = sizeof(struct loader) + plan->threads * sizeof(struct loader_thread);
    bytes = roundup(bytes, alignof(struct loader));
    struct loader *loader = aligned_alloc(alignof(struct loader), bytes);
    if (!loader)
        return NULL;
    memset(loader, 0, bytes);
    loader->plan = plan;
    loader->shared.queues = &loader->queue;
    loader->batch =
        (struct batch){.lock = PTHREAD_MUTEX_INITIALIZER, .on_work_ready = wake_threads};
    plan->batch = &loader->batch;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&loader->all_idle, &monotonic);
    for (unsigned i = 0; i < plan->threads; i++)
        loader->threads[i] =
            (struct loader_thread){.loader = loader, .woken = PTHREAD_COND_INITIALIZER};
    if (plan->sets->protocol == &batch_file_protocol && !plan->device &&
        inline_read_init(&loader->inline_read)) {
        loader_destroy(loader);
        return NULL;
    }
    return loader;
}

static void hand_to_threads(struct loader *loader) {
    loader->batch.begun = 0;
    wake_threads(&loader->batch, loader->batch.count);
}

static void follow_inline_read(struct loader *loader, enum inline_read_state state) {
    loader->reads_inline = state == INLINE_READING;
    if (state == INLINE_FAILED)
        loader->outcome =
            (struct batch_outcome){.failed = true, .failure = loader->inline_read.failure};
    else if (state == INLINE_RETRY_ON_THREADS) /* the threads can wait and try again */
        hand_to_threads(loader);
}

void loader_start(struct loader *loader, struct item *items, uint64_t count) {
    struct batch *batch = &loader->batch;
    assert(!loader->has_batch && !loader->busy);
    FOR_ASSERTIONS(loader->has_batch = true);
    for (uint64_t i = 0; i < count; i++) {
        items[i].size_known = items[i].on_drive = false;
        items[i].fd = -1;
    }
    /* No thread looks at these until it is activated. */
    loader->shared.halted = false;
    loader->outcome = (struct batch_outcome){0};
    batch->items = items;
    batch->count = batch->begun = count;
    batch->first_divided = NULL;
    loader->reads_inline = false;
    if (count == 1 && loader->inline_read.slot.memory)
        follow_inline_read(loader, inline_read_begin(&loader->inline_read, loader->plan, items));
    else
        hand_to_threads(loader);
}

bool loader_wait(struct loader *loader, uint64_t timeout_ns) {
    assert(loader->has_batch);
    if (loader->reads_inline)
        follow_inline_read(loader, loader->shared.halted
                                       ? INLINE_DONE
                                       : inline_read_advance(&loader->inline_read));
    if (loader->reads_inline)
        return false;
    struct timespec until = timespec_of(monotonic_ns() + timeout_ns);
    pthread_mutex_lock(&loader->batch.lock);
    while (loader->busy && !pthread_cond_timedwait(&loader->all_idle, &loader->batch.lock, &until))
        continue;
    bool over = !loader->busy;
    pthread_mutex_unlock(&loader->batch.lock);
    return over;
}

void loader_halt(struct loader *loader) {
    atomic_store(&loader->shared.halted, true);
}

struct batch_outcome loader_finish(struct loader *loader) {
    assert(loader->has_batch && !loader->busy && !loader->reads_inline);
    /* A batch that has not been halted and has not failed has been read to its end. */
    assert(loader->shared.halted || loader->outcome.failed || !batch_has_work(&loader->batch));
    FOR_ASSERTIONS(loader->has_batch = false);
    for (uint64_t i = 0; i < loader->batch.count; i++)
        source_close(&loader->batch.items[i]);
    return loader->outcome;
}

void loader_destroy(struct loader *loader) {
    pthread_mutex_lock(&loader->batch.lock);
    assert(!loader->has_batch && !loader->busy);
    loader->closing = true;
    for (unsigned i = 0; i < loader->plan->threads; i++)
        pthread_cond_signal(&loader->threads[i].woken);
    pthread_mutex_unlock(&loader->batch.lock);
    for (unsigned i = 0; i < loader->plan->threads; i++)
        if (loader->threads[i].started)
            pthread_join(loader->threads[i].id, NULL);
    inline_read_destroy(&loader->inline_read);
    free(loader);
}
