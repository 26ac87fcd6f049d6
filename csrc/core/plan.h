/* Everything that one run does. The caller keeps all of it alive until the run is destroyed. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "data/contents.h"
#include "data/mix.h"

/* A request that moves less than this for a whole timeout has timed out. */
#define SLOWEST_BYTES_PER_SECOND 1024
#define INTERFACE_NAME_BYTES 16 /* the kernel's IFNAMSIZ */

struct batch;
struct device;
struct io_engine;
struct protocol;
struct stock;

/* What the requests of a set do. Those from PLAN_STAT on move no bytes: see metadata.h. */
enum direction { PLAN_READ, PLAN_WRITE, PLAN_STAT, PLAN_LIST, PLAN_DELETE, DIRECTIONS };

/* What the storage says of one object, when it is asked for none of its bytes. */
struct object_stat {
    uint64_t size_bytes;
    bool found;
    char field[55]; /* the value of the set's stat_field; empty if it has none, or a longer one */
};

/* Sizes that vary: object number n has the size at n modulo `length`. */
struct size_cycle {
    unsigned length; /* 0: every object has the set's size_bytes */
    unsigned class_count;
    const uint64_t *sizes;
    const uint64_t *pages_before; /* the whole pages of the sizes before each, and then of all */
    const uint8_t *classes;       /* of each size, under which its requests are counted */
};

/* One target's objects: generated ones, whose names and bytes are computed, or listed ones. */
struct object_set {
    const struct protocol *protocol;
    enum direction direction;
    /* In a copy, of a part; the source is read a slot at a time. It is 0 where no bytes move. */
    uint64_t request_bytes;

    uint64_t count;
    uint64_t transfers;  /* objects to move, cycling if that is more than count; unless timed */
    double start_passes; /* how many passes earlier runs made; a timed run starts there */

    uint64_t size_bytes, seed; /* with a cycle, the largest size */
    struct size_cycle cycle;
    struct reduction reduction;
    unsigned folders;
    uint64_t first, total; /* a node's part begins at `first`, and wraps at the `total` stored */

    /* For PLAN_LIST, these are folders or prefixes, each with its count of objects as its size. */
    const char *names; /* NULL for generated objects; else each ends in a NUL */
    const uint64_t *name_starts, *sizes;

    void *location; /* where they are, in the protocol's terms */

    /* For a set that is written as a copy: the set from which it is read, with the same listing.
     * Sources come after all the copies in the plan's sets, and have no work of their own. */
    const struct object_set *source;
    uint8_t *completed; /* a flag for each object, set once its copy has its final name */

    /* For PLAN_DELETE, of generated objects only. The count is then that of the batches. */
    uint64_t batch, batched_objects;
    /* In a mix, shared by a set that is written and one that is deleted. Both have the same
     * objects, of one request each. */
    struct stock *stock;

    /* Optional, for PLAN_STAT on S3: the answer for each object. With these, neither a missing
     * object nor another size is an error. */
    struct object_stat *stats;
    const char *stat_field; /* the name of a header to keep, in lower case */
};

enum check { CHECK_LENGTH, CHECK_ENDS, CHECK_EVERY_BYTE };

enum kernel {
    KERNEL_MAKE,
    KERNEL_CHECK,
    KERNEL_CHECK_ENDS,
    KERNEL_CONSUME,
    KERNEL_FIND_DATA,
    KERNEL_COUNT
};

/* The CPUs, GPU, memory, targets and network interfaces that one thread uses. */
struct thread_placement {
    /* The memory that its bytes end up in, or start from; NULL if that is the slots themselves. */
    uint8_t *destination;
    /* The destination is divided into slots too, which are used in rotation. */
    unsigned destination_slots;
    uint64_t destination_slot_bytes; /* at least the plan's slot_bytes */
    int gpu;
    void *kernels[KERNEL_COUNT];
    const uint8_t *serves; /* a flag for each target, leaving out the sources of copies */
    const unsigned *cpus;
    unsigned cpu_count; /* 0: any */
    /* A name for each of the thread's connections, in INTERFACE_NAME_BYTES each; NULL for any. */
    const char *interfaces;
    unsigned distinct_interfaces;
};

/* Reads that feed emulated GPUs, which step together. The samples of all sets are shuffled as one,
 * whatever the sets' `transfers`, the placements' `serves` and the plan's `random` say. The first
 * set's start_passes is the epoch at which to take up the order. */
struct training {
    unsigned gpus, batch; /* a step takes `batch` samples for each GPU */
    uint64_t step_ns;
    /* Batches read ahead of the one in use: step n's reads wait until n - prefetch - 1 ends. */
    unsigned prefetch;
    uint64_t steps; /* 0: up to the first that ends after the plan's duration, and at least two */
    bool packed;    /* each request is a sample, even a short last one; else each object is */
    uint64_t first_pause; /* the step clock pauses after this many steps; 0 for never */

    /* For objects that are read as streams.h describes, which needs `packed` too. */
    unsigned streams;     /* open at once: 0, or from the plan's threads to its concurrency */
    uint64_t step_bytes;  /* that a step takes from each GPU group */
    uint64_t ahead_bytes; /* that each group reads beyond `prefetch`; at least one request */
    uint64_t epochs;      /* that the steps may take; 0 for any number */
};

/* Sessions that restore and store contexts: see sessions.h. The plan is timed, and repeats failed
 * requests. For each target it has a set that is read, perhaps the same objects again for their
 * stats, and a set that is written. The sets of one direction follow each other. */
struct kv_cache {
    unsigned sessions;
    uint64_t chunks;          /* in a context */
    uint64_t stored_contexts; /* that the sets which are read have room for; 0 without hits */
    uint64_t hits_per_million;
    double zipf_exponent; /* with which a hit draws its context; at 0 all are alike */
};

struct plan {
    const struct io_engine *engine;
    const struct object_set *sets;
    unsigned set_count;
    const struct training *training; /* NULL for none */
    const struct kv_cache *kv_cache; /* NULL for none */
    /* Above 1, the requests of each set are cut into this many equal ranges, and thread n reads
     * only range n modulo this. It is for one pass in order, and divides the number of threads. */
    unsigned partitions;
    struct batch *batch; /* if set, it has the work, and the only set just gives the location */
    /* With sets of several directions: the fraction of the requests that each has. Each thread
     * keeps to them within a request or so, for as long as it has work of every kind. */
    double shares[DIRECTIONS];

    unsigned threads, concurrency;
    uint64_t slot_bytes;          /* a multiple of the page size */
    uint64_t slot_headroom_bytes; /* beyond slot_bytes, for a protocol's own use */
    unsigned servers;             /* how many may be told apart in the counts; 0 for files */
    unsigned slots;               /* at least `concurrency` */

    const struct thread_placement *placements; /* one for each thread */
    const struct device *device;               /* NULL for host memory */
    bool consume;                              /* a kernel reads every byte that arrives */
    bool check_ends_on_device; /* do CHECK_ENDS in a kernel even where the CPU could */
    bool register_each_slot;   /* with cuFile; otherwise a thread's destination is one buffer */
    bool buffered; /* as an ordinary loader: through the page cache, into unpinned memory */

    uint64_t duration_ns; /* 0: until every transfer is made */
    uint64_t timeout_ns;
    unsigned retries;
    bool outwaits_throttling; /* which is then retried for timeout_ns, however often that takes */
    uint64_t max_errors;      /* failed requests that do not halt the run */
    /* Every byte is needed: a request that fails within max_errors is made again, for up to
     * timeout_ns. Any other failure halts the run. */
    bool repeats_failures;
    bool skips_unreadable; /* a copy goes on without an object whose source cannot be read */
    double ns_per_byte, ns_per_request; /* pacing; both 0 for none */

    enum check check;
    bool samples_zeros; /* in what is read */
    bool random;
    /* Not 0: reads are drawn with this exponent, from the requests if `random`, and otherwise from
     * the objects, each of which is then read whole. There are as many draws as a pass has of
     * those, times the passes. */
    double zipf_exponent;
    bool keep_open;    /* random reads: there are descriptors enough to keep every object open */
    bool durable;      /* writes: flush each object before it counts */
    bool fresh_passes; /* writes: new bytes on each pass, which nobody will check */

    clockid_t excluded_cpu_clock; /* of a thread whose CPU time is not the load's; 0 for none */
};

/* The number in the name of a generated object. */
static inline uint64_t object_number(const struct object_set *set, uint64_t object) {
    uint64_t number = set->first + object;
    return number < set->total ? number : number - set->total;
}

/* Returns the `origin` of an object's contents. Each `version` of a set has other bytes. */
static inline uint64_t object_origin(const struct object_set *set, uint64_t number,
                                     uint64_t version) {
    if (set->reduction.random_bytes)
        return set->seed + mix64(version);
    return pattern_origin(set->seed, version * set->total + number, set->size_bytes);
}

static inline struct contents object_contents(const struct object_set *set, uint64_t number,
                                              uint64_t origin) {
    const struct size_cycle *cycle = &set->cycle;
    if (!set->reduction.random_bytes)
        return (struct contents){.origin = origin};
    struct contents contents = {origin, number, set->size_bytes,
                                number * (set->size_bytes / PATTERN_PAGE_BYTES), set->reduction};
    if (cycle->length) {
        contents.size_bytes = cycle->sizes[number % cycle->length];
        contents.pages_before = number / cycle->length * cycle->pages_before[cycle->length] +
                                cycle->pages_before[number % cycle->length];
    }
    return contents;
}

static inline bool plan_draws(const struct plan *plan, const struct object_set *set) {
    return plan->zipf_exponent != 0 && set->direction == PLAN_READ;
}

static inline bool plan_cycles(const struct plan *plan, const struct object_set *set) {
    return plan->duration_ns || plan->training || set->stock || set->transfers > set->count ||
           plan_draws(plan, set);
}

static inline uint64_t plan_fewest_bytes_per_timeout(const struct plan *plan) {
    return (uint64_t)((double)plan->timeout_ns / 1e9 * SLOWEST_BYTES_PER_SECOND) ?: 1;
}

/* Either every set is a copy or the source of one, or none is. */
static inline bool plan_copies(const struct plan *plan) {
    return plan->sets->source;
}

static inline bool plan_has(const struct plan *plan, enum direction direction) {
    for (unsigned i = 0; i < plan->set_count; i++)
        if (plan->sets[i].direction == direction)
            return true;
    return false;
}

/* Returns a thread's part of `total` when that is divided evenly among the threads. */
static inline unsigned plan_portion(unsigned total, unsigned thread, unsigned threads) {
    return total / threads + (thread < total % threads);
}

/* Returns the sum of the parts of the threads before this one. */
static inline unsigned plan_portions_before(unsigned total, unsigned thread, unsigned threads) {
    return total / threads * thread + (thread < total % threads ? thread : total % threads);
}
