#include "core/run.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "core/aligned.h"
#include "core/device.h"
#include "stats/clock.h"
#include "stats/stalls.h"

/* Rings count against the memlock limit too, so all exist before any buffer is pinned. Nothing is
 * torn down until the last thread has finished, since that would disturb the others. */
enum stage { CREATING, PINNING, RUNNING, ENDING };

struct thread {
    alignas(64) struct worker worker;
    struct run *run;
    pthread_t id;
    unsigned number;
    struct thread_facts facts;
};

struct run {
    struct shared shared;
    const struct plan *plan;
    struct thread *threads;
    unsigned threads_started;

    pthread_mutex_t lock;
    pthread_cond_t stage_changed, all_arrived;
    enum stage stage;
    unsigned arrived; /* threads that have done their part of this stage */
    int setup_error;

    struct stall_watch stalls;
    clockid_t caller_clock;
    uint64_t start_ns, cpu_at_start_ns, cpu_ns;
};

size_t run_buffer_bytes(unsigned threads, unsigned slots, size_t slot_bytes) {
    size_t bytes = 0;
    for (unsigned i = 0; i < threads; i++)
        bytes += slots_memory_bytes(plan_portion(slots, i, threads), slot_bytes);
    return bytes;
}

/* The whole process, kernel workers included, less the caller, which only draws progress. */
static uint64_t load_cpu_ns(const struct run *run) {
    uint64_t caller_ns = clock_ns(run->caller_clock);
    uint64_t excluded_ns =
        run->plan->excluded_cpu_clock ? clock_ns(run->plan->excluded_cpu_clock) : 0;
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) - caller_ns - excluded_ns;
}

static uint64_t cpu_since_start_ns(const struct run *run) {
    uint64_t now_ns = load_cpu_ns(run);
    return run->start_ns && now_ns > run->cpu_at_start_ns ? now_ns - run->cpu_at_start_ns : 0;
}

/* Reports this thread's part of `stage` as done, and returns the stage that follows. */
static enum stage arrive(struct thread *thread, enum stage stage, struct thread_facts facts) {
    struct run *run = thread->run;
    pthread_mutex_lock(&run->lock);
    thread->facts = facts;
    if (++run->arrived == run->threads_started) {
        run->cpu_ns = cpu_since_start_ns(run);
        if (stage == RUNNING)
            stall_watch_stop(&run->stalls);
        pthread_cond_signal(&run->all_arrived);
    }
    while (run->stage == stage)
        pthread_cond_wait(&run->stage_changed, &run->lock);
    stage = run->stage;
    if (stage == RUNNING && !run->start_ns) {
        run->cpu_at_start_ns = load_cpu_ns(run);
        run->start_ns = monotonic_ns();
    }
    pthread_mutex_unlock(&run->lock);
    return stage;
}

static void pin_and_work(struct thread *thread) {
    struct worker *worker = &thread->worker;
    const struct io_engine *engine = worker->plan->engine;
    const struct device *device = worker->plan->device;
    struct thread_facts facts = {
        .buffer_address = (uintptr_t)worker->slots.memory,
        .buffer_bytes = worker->slots.memory_bytes,
        .device_pin_error = worker->device_pin_error,
        .ring_flags = worker->io->ring_flags,
        .registered_files = worker->io->registered_files,
    };
    if (engine->pin && !worker->plan->buffered && !(device && device->files)) {
        facts.pin_error = -engine->pin(worker->io, worker->slots.memory, facts.buffer_bytes);
        facts.pinned = !facts.pin_error;
    }
    uint64_t busy_before_ns = thread_busy_ns();
    if (arrive(thread, PINNING, facts) != RUNNING)
        return;
    facts.loop_error = -worker_run(worker, thread->run->start_ns);
    __atomic_store_n(&worker->ticked_ns, UINT64_MAX, __ATOMIC_RELAXED);
    facts.busy_ns = thread_busy_ns() - busy_before_ns;
    if (facts.loop_error)
        run_halt(thread->run);
    arrive(thread, RUNNING, facts);
}

static void *thread_main(void *argument) {
    struct thread *thread = argument;
    struct run *run = thread->run;
    prctl(PR_SET_NAME, "iobench-worker");
    prctl(PR_SET_TIMERSLACK, 1); /* waking late would count as latency in a paced run */
    int error = worker_init(&thread->worker, thread->number);
    if (error)
        __atomic_store_n(&run->setup_error, error, __ATOMIC_RELAXED);
    if (arrive(thread, CREATING, (struct thread_facts){0}) == PINNING)
        pin_and_work(thread);
    worker_destroy(&thread->worker);
    return NULL;
}

static void enter_stage(struct run *run, enum stage stage) {
    pthread_mutex_lock(&run->lock);
    run->stage = stage;
    run->arrived = 0;
    pthread_cond_broadcast(&run->stage_changed);
    pthread_mutex_unlock(&run->lock);
}

static void wait_for_threads(struct run *run) {
    while (!run_wait(run, NS_PER_SECOND))
        continue;
}

static int start_threads(struct run *run) {
    /* Signals are for the caller. Threads inherit this mask, and so do those that they start. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&run->lock);
    int error = -stall_watch_create(&run->stalls);
    for (unsigned i = 0; !error && i < run->plan->threads; i++) {
        struct thread *thread = &run->threads[i];
        thread->run = run;
        thread->number = i;
        thread->worker.plan = run->plan;
        thread->worker.shared = &run->shared;
        error = pthread_create(&thread->id, NULL, thread_main, thread);
        run->threads_started += !error;
    }
    pthread_mutex_unlock(&run->lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    wait_for_threads(run);
    return error ? -error : run->setup_error;
}

static int init_shared_work(struct shared *shared, const struct plan *plan) {
    int error = 0;
    for (unsigned i = 0; !error && i < plan->set_count; i++)
        error = queue_init(&shared->queues[i], plan, &plan->sets[i]);
    if (!error && plan->kv_cache)
        return sessions_init(&shared->sessions, plan);
    if (error || !plan->training)
        return error;
    struct samples *samples = &shared->samples;
    if ((error = samples_init(samples, plan, shared->queues)))
        return error;
    if (!plan->training->streams)
        return steps_init(&shared->steps, plan, samples->per_step << samples->part_bits);
    stream_order_init(&shared->stream_order, plan);
    return steps_init(&shared->steps, plan, plan->training->step_bytes * samples->gpu_group_count);
}

int run_create(struct run **created, const struct plan *plan) {
    struct run *run = allocate_cache_aligned(sizeof *run);
    if (!run)
        return -ENOMEM;
    run->plan = plan;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&run->all_arrived, &monotonic);
    pthread_cond_init(&run->stage_changed, NULL);
    pthread_mutex_init(&run->lock, NULL);
    pthread_getcpuclockid(pthread_self(), &run->caller_clock);

    run->threads = allocate_cache_aligned(plan->threads * sizeof *run->threads);
    run->shared.queues = allocate_cache_aligned(plan->set_count * sizeof(struct queue));
    int error = run->threads && run->shared.queues ? init_shared_work(&run->shared, plan) : -ENOMEM;
    if (error || (error = start_threads(run))) {
        run_destroy(run);
        return error;
    }
    enter_stage(run, PINNING);
    wait_for_threads(run);
    *created = run;
    return 0;
}

void run_start(struct run *run) {
    stall_watch_start(&run->stalls);
    enter_stage(run, RUNNING);
}

bool run_wait(struct run *run, uint64_t timeout_ns) {
    struct timespec until = timespec_of(monotonic_ns() + timeout_ns);
    pthread_mutex_lock(&run->lock);
    while (run->arrived < run->threads_started &&
           !pthread_cond_timedwait(&run->all_arrived, &run->lock, &until))
        continue;
    bool finished = run->arrived == run->threads_started;
    pthread_mutex_unlock(&run->lock);
    return finished;
}

void run_halt(struct run *run) {
    atomic_store(&run->shared.halted, true);
}

bool run_halted(const struct run *run) {
    return atomic_load(&run->shared.halted);
}

struct progress run_progress(const struct run *run) {
    struct progress sum = {.errors = atomic_load(&run->shared.errors)};
    for (unsigned i = 0; i < run->threads_started; i++) {
        const struct progress *live = &run->threads[i].worker.live;
        sum.bytes += __atomic_load_n(&live->bytes, __ATOMIC_RELAXED);
        sum.requests += __atomic_load_n(&live->requests, __ATOMIC_RELAXED);
        sum.latency_ns += __atomic_load_n(&live->latency_ns, __ATOMIC_RELAXED);
    }
    return sum;
}

uint64_t run_oldest_tick_ns(const struct run *run) {
    uint64_t oldest_ns = UINT64_MAX;
    for (unsigned i = 0; i < run->threads_started; i++) {
        uint64_t ticked_ns = __atomic_load_n(&run->threads[i].worker.ticked_ns, __ATOMIC_RELAXED);
        oldest_ns = ticked_ns < oldest_ns ? ticked_ns : oldest_ns;
    }
    return oldest_ns;
}

void run_counters(const struct run *run, unsigned directions, struct counters *counters) {
    memset(counters, 0, sizeof *counters);
    for (unsigned i = 0; i < run->threads_started; i++)
        for (unsigned direction = 0; direction < DIRECTIONS; direction++)
            if (directions >> direction & 1)
                counters_merge(counters, &run->threads[i].worker.counters[direction]);
}

void run_size_totals(const struct run *run, unsigned directions, unsigned size_class,
                     struct size_totals *totals) {
    memset(totals, 0, sizeof *totals);
    for (unsigned i = 0; i < run->threads_started; i++)
        for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
            const struct size_totals *own = run->threads[i].worker.counters[direction].by_size;
            if (!own || !(directions >> direction & 1))
                continue;
            totals->bytes += own[size_class].bytes;
            totals->objects += own[size_class].objects;
            histogram_merge(&totals->latency, &own[size_class].latency);
        }
}

struct io_totals run_target_totals(const struct run *run, unsigned target) {
    struct io_totals sum = {0};
    for (unsigned i = 0; i < run->threads_started; i++)
        io_totals_merge(&sum, &run->threads[i].worker.targets[target].totals);
    return sum;
}

struct io_totals run_server_totals(const struct run *run, unsigned directions, unsigned server) {
    struct io_totals sum = {0};
    for (unsigned i = 0; i < run->threads_started; i++)
        for (unsigned direction = 0; direction < DIRECTIONS; direction++)
            if (directions >> direction & 1)
                io_totals_merge(&sum, &run->threads[i].worker.servers[direction][server]);
    return sum;
}

const struct worker *run_worker(const struct run *run, unsigned thread) {
    return &run->threads[thread].worker;
}

struct io_totals run_thread_totals(const struct run *run, unsigned directions, unsigned thread) {
    struct io_totals sum = {0};
    for (unsigned i = 0; i < run->plan->set_count; i++)
        if (directions >> run->plan->sets[i].direction & 1)
            io_totals_merge(&sum, &run->threads[thread].worker.targets[i].totals);
    return sum;
}

const struct queue *run_queue(const struct run *run, unsigned target) {
    return &run->shared.queues[target];
}

const struct sessions *run_sessions(const struct run *run) {
    return &run->shared.sessions;
}

double run_passes_claimed(const struct run *run, unsigned target) {
    if (run->plan->kv_cache && run->plan->sets[target].direction == PLAN_READ)
        return sessions_passes_claimed(&run->shared.sessions);
    if (run->plan->training && run->plan->training->streams)
        return stream_order_epochs_claimed(&run->shared.stream_order);
    return run->plan->training ? samples_epochs_claimed(&run->shared.samples)
                               : queue_passes_claimed(&run->shared.queues[target]);
}

struct step_counters run_steps(struct run *run) {
    return steps_counters(&run->shared.steps);
}

void run_resume_steps(struct run *run, uint64_t resumed_ns, uint64_t next_pause) {
    steps_resume(&run->shared.steps, resumed_ns, next_pause);
}

uint64_t run_elapsed_ns(struct run *run) {
    pthread_mutex_lock(&run->lock);
    uint64_t elapsed_ns = run->start_ns ? monotonic_ns() - run->start_ns : 0;
    pthread_mutex_unlock(&run->lock);
    return elapsed_ns;
}

struct thread_facts run_thread_facts(struct run *run, unsigned thread) {
    pthread_mutex_lock(&run->lock);
    struct thread_facts facts = run->threads[thread].facts;
    pthread_mutex_unlock(&run->lock);
    return facts;
}

uint64_t run_cpu_ns(struct run *run) {
    pthread_mutex_lock(&run->lock);
    uint64_t cpu_ns = run->arrived == run->threads_started ? run->cpu_ns : cpu_since_start_ns(run);
    pthread_mutex_unlock(&run->lock);
    return cpu_ns;
}

uint64_t run_stalled_ns(struct run *run) {
    return stall_watch_stop(&run->stalls);
}

bool run_destroy(struct run *run) {
    run_halt(run);
    stall_watch_destroy(&run->stalls);
    if (!run_wait(run, 0))
        return false;
    for (unsigned i = 0; i < run->threads_started; i++)
        if (run->threads[i].worker.in_flight)
            return false;
    enter_stage(run, ENDING);
    for (unsigned i = 0; i < run->threads_started; i++)
        pthread_join(run->threads[i].id, NULL);
    for (unsigned i = 0; run->shared.queues && i < run->plan->set_count; i++)
        queue_destroy(&run->shared.queues[i]);
    sessions_destroy(&run->shared.sessions);
    samples_destroy(&run->shared.samples);
    steps_destroy(&run->shared.steps);
    free(run->shared.queues);
    free(run->threads);
    free(run);
    return true;
}
