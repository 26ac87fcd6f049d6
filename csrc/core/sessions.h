/* Sessions that restore and store contexts, as an inference server's KV cache does.
 *
 * A session has one context under way, and begins the next as soon as that is whole. A hit looks
 * all its chunks up and then reads them, and a miss writes them. The chunks are dealt to the
 * threads in turn, so that a single session can use every thread and GPU. */
#pragma once
#include <pthread.h>

#include "core/request.h"
#include "data/zipf.h"

struct session {
    alignas(64) _Atomic uint64_t unfinished; /* chunks of its present stage */
    atomic_bool broken;                      /* one of them has failed, or was cut short */
    enum direction stage;
    uint64_t turn; /* how many contexts the node had begun before this one */
    uint64_t first_chunk, started_ns;
};

/* The chunks of one stage that are left for a thread: this one, and every `threads`th after it. */
struct session_task {
    struct session *session;
    uint64_t chunk;
};

/* The time from the start of a context, or of its lookups, until all its chunks were done. */
struct context_latencies {
    struct histogram lookup, restore, store;
};

struct session_thread {
    alignas(64) pthread_mutex_t lock; /* of the tasks and `must_be_woken` */
    struct session_task *tasks;       /* a ring, with room for one of each session */
    unsigned first_task, task_count;
    bool must_be_woken;

    struct io_op waiter; /* an IO_AWAIT. Only the thread itself uses what follows. */
    bool is_waiting;
    struct session *session; /* whose chunk has requests left to make; or NULL */
    unsigned target;
    struct extent extent; /* of the next of those */
    struct context_latencies latencies;
};

struct sessions {
    const struct plan *plan;
    struct session *each;
    struct session_thread *threads;
    unsigned targets, first_sets[DIRECTIONS]; /* each direction has a set for every target */
    bool looks_up;
    uint64_t first_draw;
    struct zipf zipf;
    struct popularity popularity; /* of the stored contexts */
    alignas(64) _Atomic uint64_t turns;
    _Atomic unsigned active;
};

/* Begins every session's first context. Destroy is safe after a failure, and on zeros. */
int sessions_init(struct sessions *sessions, const struct plan *plan);
void sessions_destroy(struct sessions *sessions);

/* Prepares the thread's next request. Without one, the thread's `is_waiting` says if more may come,
 * and its loop is then woken. */
struct request *sessions_next(struct worker *worker);
/* For an object of a session that is closed, whether or not it is whole. */
void sessions_note_chunk(struct worker *worker, const struct object *object);

/* Returns the hits so far, with those of earlier runs, for each stored context. */
double sessions_passes_claimed(const struct sessions *sessions);
void sessions_latencies(const struct sessions *sessions, struct context_latencies *latencies);
