/* One target's work, as a numbered sequence of requests from which threads claim ranges. */
#pragma once
#include <stdalign.h>
#include <stdatomic.h>

#include "core/plan.h"
#include "data/zipf.h"
#include "stats/popularity.h"

#define GENERATED_NAME_BYTES 32

/* The failed reads of an object that is read in several requests. */
struct failed_reads {
    _Atomic uint64_t last_pass; /* plus one */
    _Atomic uint64_t passes;    /* that lack a part, and that queue_credit has yet to leave out */
};

/* One of the plan's `partitions` of a queue. */
struct partition {
    alignas(64) _Atomic uint64_t cursor;
    uint64_t end;
};

struct queue {
    const struct plan *plan;
    const struct object_set *set;
    uint64_t end, requests_per_pass, most_parts;
    uint64_t parts_per_object; /* generated objects */
    uint64_t *first_requests;  /* listed objects: where each begins in a pass */
    uint64_t *cycle_requests;  /* sizes that vary: where each begins in their cycle */
    uint64_t requests_before_first, requests_in_total; /* at the set's `first` and `total` */
    _Atomic uint64_t *parts_done; /* touched only for objects that were read piecemeal */
    _Atomic uint64_t *versions;   /* each such object's version when first read; 0 until then */
    struct failed_reads *failed;  /* for each such object, if the plan allows errors */
    /* In a Zipf order the cursor and the end count draws. `popularity.ranks` is 0 in any other. */
    struct zipf zipf;
    struct popularity popularity;
    struct partition *partitions; /* if there are several, threads claim from these instead */
    alignas(64) _Atomic uint64_t cursor;
};

/* Consecutive requests of a queue that one thread has claimed. */
struct queue_claim {
    uint64_t start, next, end;
    uint64_t claimed_requests; /* by this claim and the thread's earlier ones */
    uint64_t rank;             /* that was last drawn, in a Zipf order */
    unsigned thread;
};

/* The part of an object that one request covers. */
struct extent {
    uint64_t pass, object, object_bytes, parts, offset;
    bool closes_object; /* this is the claim's last request to the object */
};

int queue_init(struct queue *queue, const struct plan *plan, const struct object_set *set);
void queue_destroy(struct queue *queue);

/* Takes the next request of the thread's claim, and claims more when that is used up. */
bool queue_next(struct queue *queue, struct queue_claim *claim, struct extent *extent);

/* These fill in an extent's object, size and parts. queue_find_request takes the number of a
 * request within a pass, and returns which part of its object that request covers. */
void queue_find_object(const struct queue *queue, uint64_t object, struct extent *extent);
uint64_t queue_find_request(const struct queue *queue, uint64_t request, struct extent *extent);

/* Returns whether this is the first part of the object to fail in its pass. */
bool queue_note_failed_part(struct queue *queue, uint64_t object, uint64_t pass);
void queue_note_failed_close(struct queue *queue, uint64_t object);
/* Records parts of an object as read or failed, and returns how many times that makes it whole. */
uint64_t queue_credit(struct queue *queue, uint64_t object, uint64_t parts, uint64_t done);

/* For an object that is read in several requests, by any threads. Takes a digest of what tells its
 * versions apart, and returns whether it is still the one that was first seen. */
bool queue_is_unchanged(struct queue *queue, uint64_t object, uint64_t version);

/* Returns the size of the object or the request that has this rank in a Zipf order. */
uint64_t queue_bytes_of_rank(const struct queue *queue, uint64_t rank);

double queue_passes_claimed(const struct queue *queue);

const char *object_name(const struct object_set *set, uint64_t object,
                        char buffer[GENERATED_NAME_BYTES]);
