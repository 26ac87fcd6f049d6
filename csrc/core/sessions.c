#include "core/sessions.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/aligned.h"
#include "core/worker.h"
#include "stats/clock.h"

/* Rounded up, so that hits come evenly and the very first context is one. */
static uint64_t hits_among(const struct sessions *sessions, uint64_t turns) {
    uint64_t whole = UINT64_C(1000000);
    return (turns * sessions->plan->kv_cache->hits_per_million + whole - 1) / whole;
}

static void wake(struct session_thread *thread) {
    if (thread->must_be_woken)
        io_complete_awaited(&thread->waiter, 0);
    thread->must_be_woken = false;
}

/* Lookups go first. Were they to take turns with transfers, each would last as long as one. */
static void add_task(const struct sessions *sessions, struct session_thread *thread,
                     struct session_task task) {
    unsigned room = sessions->plan->kv_cache->sessions;
    assert(thread->task_count < room);
    bool goes_first = task.session->stage == PLAN_STAT;
    thread->first_task = (thread->first_task + (goes_first ? room - 1 : 0)) % room;
    thread->tasks[(thread->first_task + (goes_first ? 0 : thread->task_count)) % room] = task;
    thread->task_count++;
}

static void begin_stage(struct sessions *sessions, struct session *session, enum direction stage) {
    uint64_t chunks = sessions->plan->kv_cache->chunks, first_thread = session->turn * chunks;
    unsigned threads = sessions->plan->threads;
    session->stage = stage;
    session->unfinished = chunks;
    for (uint64_t chunk = 0; chunk < chunks && chunk < threads; chunk++) {
        struct session_thread *thread = &sessions->threads[(first_thread + chunk) % threads];
        pthread_mutex_lock(&thread->lock);
        add_task(sessions, thread, (struct session_task){session, chunk});
        wake(thread);
        pthread_mutex_unlock(&thread->lock);
    }
}

static void begin_context(struct sessions *sessions, struct session *session, uint64_t elapsed_ns) {
    uint64_t turn = atomic_fetch_add(&sessions->turns, 1), hits = hits_among(sessions, turn);
    bool is_hit = hits_among(sessions, turn + 1) > hits;
    uint64_t context = is_hit ? zipf_rank(&sessions->zipf, sessions->first_draw + hits) : turn;
    session->turn = turn;
    session->started_ns = elapsed_ns;
    session->first_chunk = context * sessions->plan->kv_cache->chunks;
    if (is_hit)
        popularity_count(&sessions->popularity, 0, context);
    begin_stage(sessions, session,
                !is_hit              ? PLAN_WRITE
                : sessions->looks_up ? PLAN_STAT
                                     : PLAN_READ);
}

static void end_session(struct sessions *sessions) {
    if (atomic_fetch_sub(&sessions->active, 1) > 1)
        return;
    for (unsigned i = 0; i < sessions->plan->threads; i++) {
        pthread_mutex_lock(&sessions->threads[i].lock);
        wake(&sessions->threads[i]);
        pthread_mutex_unlock(&sessions->threads[i].lock);
    }
}

/* A context that is under way at the deadline is finished, or the slowest would never count. */
void sessions_note_chunk(struct worker *worker, const struct object *object) {
    struct sessions *sessions = &worker->shared->sessions;
    struct session *session = object->session;
    if (object->parts_done < object->parts)
        session->broken = true;
    if (atomic_fetch_sub(&session->unfinished, 1) > 1)
        return;
    if (session->broken) {
        end_session(sessions);
        return;
    }
    /* Another thread's chunk may have ended after this thread last read the clock. */
    uint64_t elapsed_ns = monotonic_ns() - worker->start_ns;
    struct context_latencies *latencies = &worker->session_thread->latencies;
    histogram_record(session->stage == PLAN_STAT   ? &latencies->lookup
                     : session->stage == PLAN_READ ? &latencies->restore
                                                   : &latencies->store,
                     elapsed_ns - session->started_ns);
    if (session->stage == PLAN_STAT)
        begin_stage(sessions, session, PLAN_READ);
    else if (elapsed_ns < sessions->plan->duration_ns)
        begin_context(sessions, session, elapsed_ns);
    else
        end_session(sessions);
}

static void on_woken(struct io_op *op) {
    CONTAINER_OF(op, struct session_thread, waiter)->is_waiting = false;
}

/* Sessions take turns chunk by chunk, so that they share the thread's requests equally. */
static struct session_task take_task(struct worker *worker) {
    const struct sessions *sessions = &worker->shared->sessions;
    const struct kv_cache *cache = worker->plan->kv_cache;
    struct session_thread *thread = worker->session_thread;
    struct session_task task = {0};
    pthread_mutex_lock(&thread->lock);
    if (thread->task_count) {
        task = thread->tasks[thread->first_task];
        thread->first_task = (thread->first_task + 1) % cache->sessions;
        thread->task_count--;
        uint64_t next = task.chunk + worker->plan->threads;
        if (next < cache->chunks)
            add_task(sessions, thread, (struct session_task){task.session, next});
    } else if (sessions->active && !thread->is_waiting) {
        thread->is_waiting = thread->must_be_woken = true;
        thread->waiter = (struct io_op){.kind = IO_AWAIT, .done = on_woken};
        worker_submit(worker, &thread->waiter);
    }
    pthread_mutex_unlock(&thread->lock);
    return task;
}

/* Chunks lie on the targets in turn. One that is written replaces the oldest that was. */
static void take_chunk(struct worker *worker, struct session_task task) {
    const struct sessions *sessions = &worker->shared->sessions;
    struct session_thread *thread = worker->session_thread;
    uint64_t chunk = task.session->first_chunk + task.chunk;
    thread->session = task.session;
    thread->target =
        sessions->first_sets[task.session->stage] + (unsigned)(chunk % sessions->targets);
    thread->extent = (struct extent){0};
    struct queue *queue = &worker->shared->queues[thread->target];
    if (task.session->stage == PLAN_WRITE)
        queue_next(queue, &(struct queue_claim){0}, &thread->extent);
    else
        queue_find_object(queue, chunk / sessions->targets, &thread->extent);
}

struct request *sessions_next(struct worker *worker) {
    struct session_thread *thread = worker->session_thread;
    if (!thread->session) {
        struct session_task task = take_task(worker);
        if (!task.session)
            return NULL;
        take_chunk(worker, task);
    }
    struct extent *extent = &thread->extent;
    uint64_t request_bytes = worker->plan->sets[thread->target].request_bytes;
    extent->closes_object =
        extent->parts == 1 || extent->object_bytes - extent->offset <= request_bytes;
    struct request *request = worker_take_idle(worker);
    request_prepare(request, worker_object_for(worker, thread->target, extent), extent->offset);
    request->pass = extent->pass;
    request->object->session = thread->session;
    extent->offset += request_bytes;
    if (extent->closes_object)
        thread->session = NULL;
    return request;
}

static int find_contexts(struct sessions *sessions) {
    const struct plan *plan = sessions->plan;
    for (unsigned i = plan->set_count; i--;) {
        sessions->first_sets[plan->sets[i].direction] = i;
        sessions->targets += plan->sets[i].direction == plan->sets->direction;
    }
    sessions->looks_up = plan_has(plan, PLAN_STAT);
    uint64_t contexts = plan->kv_cache->stored_contexts;
    if (!contexts)
        return 0;
    double start_passes = plan->sets[sessions->first_sets[PLAN_READ]].start_passes;
    sessions->first_draw = (uint64_t)(start_passes * (double)contexts + 0.5);
    sessions->zipf = zipf_of(contexts, plan->kv_cache->zipf_exponent);
    /* Restores are too rare to contend, so all threads count as one. */
    return popularity_init(&sessions->popularity, contexts, 1);
}

int sessions_init(struct sessions *sessions, const struct plan *plan) {
    unsigned count = plan->kv_cache->sessions;
    sessions->plan = plan;
    if (!(sessions->each = allocate_cache_aligned(count * sizeof *sessions->each)) ||
        !(sessions->threads = allocate_cache_aligned(plan->threads * sizeof *sessions->threads)))
        return -ENOMEM;
    for (unsigned i = 0; i < plan->threads; i++) {
        pthread_mutex_init(&sessions->threads[i].lock, NULL);
        if (!(sessions->threads[i].tasks = calloc(count, sizeof(struct session_task))))
            return -ENOMEM;
    }
    int error = find_contexts(sessions);
    sessions->active = count;
    for (unsigned i = 0; !error && i < count; i++)
        begin_context(sessions, &sessions->each[i], 0);
    return error;
}

void sessions_destroy(struct sessions *sessions) {
    for (unsigned i = 0; sessions->threads && i < sessions->plan->threads; i++)
        free(sessions->threads[i].tasks);
    free(sessions->threads);
    free(sessions->each);
    popularity_destroy(&sessions->popularity);
}

double sessions_passes_claimed(const struct sessions *sessions) {
    uint64_t draws = sessions->first_draw + hits_among(sessions, sessions->turns);
    return sessions->popularity.ranks ? (double)draws / (double)sessions->popularity.ranks : 0;
}

void sessions_latencies(const struct sessions *sessions, struct context_latencies *latencies) {
    memset(latencies, 0, sizeof *latencies);
    for (unsigned i = 0; i < sessions->plan->threads; i++) {
        const struct context_latencies *own = &sessions->threads[i].latencies;
        histogram_merge(&latencies->lookup, &own->lookup);
        histogram_merge(&latencies->restore, &own->restore);
        histogram_merge(&latencies->store, &own->store);
    }
}
