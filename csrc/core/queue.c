#include "core/queue.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/aligned.h"
#include "data/shuffle.h"

/* Long enough that claims and opens are rare, short enough that threads stay near each other. */
#define CLAIM_BYTES (UINT64_C(256) << 20)
#define MOST_SMALL_REQUESTS_CLAIMED 32
#define SMALL_OBJECTS_CLAIM_BYTES (1 << 20)
/* What a timed run claims and does not read, the next run skips. So a claim of small requests is
 * at most this fraction of what the thread has claimed before. */
#define CLAIM_GROWTH_DIVISOR 32
#define RANK_SEED 0 /* the hot set is the same in every pass and run */

static uint64_t parts_of(const struct object_set *set, uint64_t object_bytes) {
    return object_bytes && set->request_bytes ? (object_bytes - 1) / set->request_bytes + 1 : 1;
}

/* Returns where each object's requests begin, followed by where the last one's end. */
static uint64_t *number_requests(struct queue *queue, const uint64_t *sizes, uint64_t count) {
    uint64_t *firsts = calloc(count + 1, sizeof *firsts);
    for (uint64_t i = 0; firsts && i < count; i++) {
        uint64_t parts = parts_of(queue->set, sizes[i]);
        firsts[i + 1] = firsts[i] + parts;
        queue->most_parts = MAX(queue->most_parts, parts);
    }
    return firsts;
}

static uint64_t find_among(const uint64_t *firsts, uint64_t count, uint64_t request) {
    uint64_t low = 0;
    for (uint64_t high = count; high - low > 1;) {
        uint64_t middle = low + (high - low) / 2;
        *(firsts[middle] <= request ? &low : &high) = middle;
    }
    return low;
}

static uint64_t requests_below_number(const struct queue *queue, uint64_t number) {
    unsigned length = queue->set->cycle.length;
    return number / length * queue->cycle_requests[length] + queue->cycle_requests[number % length];
}

/* Returns where an object whose size is from a cycle begins in a pass. */
static uint64_t requests_before_object(const struct queue *queue, uint64_t object) {
    uint64_t number = queue->set->first + object, total = queue->set->total;
    uint64_t wrapped = number > total ? requests_below_number(queue, number - total) : 0;
    return requests_below_number(queue, MIN(number, total)) - queue->requests_before_first +
           wrapped;
}

/* A run goes on from the draws of earlier ones, or a cache would meet the very same reads again. */
static int prepare_draws(struct queue *queue) {
    const struct plan *plan = queue->plan;
    const struct object_set *set = queue->set;
    uint64_t ranks = plan->random ? queue->requests_per_pass : set->count;
    queue->cursor = (uint64_t)(set->start_passes * (double)ranks + 0.5);
    if (!plan->duration_ns)
        queue->end = queue->cursor + (plan->random ? queue->end : set->transfers);
    queue->zipf = zipf_of(ranks, plan->zipf_exponent);
    return popularity_init(&queue->popularity, ranks, plan->threads);
}

static int cut_into_partitions(struct queue *queue) {
    unsigned count = queue->plan->partitions;
    if (!(queue->partitions = allocate_cache_aligned(count * sizeof *queue->partitions)))
        return -ENOMEM;
    for (unsigned i = 0; i < count; i++) {
        queue->partitions[i].cursor = queue->end * i / count;
        queue->partitions[i].end = queue->end * (i + 1) / count;
    }
    return 0;
}

int queue_init(struct queue *queue, const struct plan *plan, const struct object_set *set) {
    *queue = (struct queue){.plan = plan, .set = set};
    if (!set->count)
        return 0;
    if (set->names) {
        if (!(queue->first_requests = number_requests(queue, set->sizes, set->count)))
            return -ENOMEM;
        queue->end = queue->requests_per_pass = queue->first_requests[set->count];
    } else if (set->cycle.length) {
        if (!(queue->cycle_requests = number_requests(queue, set->cycle.sizes, set->cycle.length)))
            return -ENOMEM;
        queue->requests_before_first = requests_below_number(queue, set->first);
        queue->requests_in_total = requests_below_number(queue, set->total);
        queue->requests_per_pass = requests_before_object(queue, set->count);
        queue->end = set->transfers / set->count * queue->requests_per_pass +
                     requests_before_object(queue, set->transfers % set->count);
    } else {
        queue->most_parts = queue->parts_per_object = parts_of(set, set->size_bytes);
        queue->requests_per_pass = set->count * queue->parts_per_object;
        queue->end = set->transfers * queue->parts_per_object;
    }
    if (plan->duration_ns && (set->direction != PLAN_DELETE || set->stock)) {
        queue->end = UINT64_MAX;
        queue->cursor = (uint64_t)(set->start_passes * (double)queue->requests_per_pass + 0.5);
    }
    if (set->direction == PLAN_READ && queue->requests_per_pass > set->count &&
        (!(queue->parts_done = calloc(set->count, sizeof *queue->parts_done)) ||
         !(queue->versions = calloc(set->count, sizeof *queue->versions))))
        return -ENOMEM;
    if (queue->parts_done && plan->max_errors &&
        !(queue->failed = calloc(set->count, sizeof *queue->failed)))
        return -ENOMEM;
    if (plan->partitions > 1)
        return cut_into_partitions(queue);
    return plan_draws(plan, set) ? prepare_draws(queue) : 0;
}

void queue_destroy(struct queue *queue) {
    free(queue->first_requests);
    free(queue->cycle_requests);
    free(queue->parts_done);
    free(queue->versions);
    free(queue->failed);
    free(queue->partitions);
    popularity_destroy(&queue->popularity);
}

static void describe_from_cycle(const struct queue *queue, uint64_t place, struct extent *extent) {
    extent->object_bytes = queue->set->cycle.sizes[place];
    extent->parts = queue->cycle_requests[place + 1] - queue->cycle_requests[place];
}

static uint64_t find_request_in_cycle(const struct queue *queue, uint64_t request,
                                      struct extent *extent) {
    const struct object_set *set = queue->set;
    const uint64_t *firsts = queue->cycle_requests;
    unsigned length = set->cycle.length;
    request += queue->requests_before_first;
    bool wraps = request >= queue->requests_in_total;
    request -= wraps ? queue->requests_in_total : 0;
    uint64_t within = request % firsts[length];
    uint64_t place = queue->most_parts == 1 ? within : find_among(firsts, length, within);
    extent->object =
        request / firsts[length] * length + place + (wraps ? set->total : 0) - set->first;
    describe_from_cycle(queue, place, extent);
    return within - firsts[place];
}

inline void queue_find_object(const struct queue *queue, uint64_t object, struct extent *extent) {
    const uint64_t *firsts = queue->first_requests;
    extent->object = object;
    if (queue->cycle_requests) {
        describe_from_cycle(queue, object_number(queue->set, object) % queue->set->cycle.length,
                            extent);
        return;
    }
    extent->object_bytes = firsts ? queue->set->sizes[object] : queue->set->size_bytes;
    extent->parts = firsts ? firsts[object + 1] - firsts[object] : queue->parts_per_object;
}

inline uint64_t queue_find_request(const struct queue *queue, uint64_t request,
                                   struct extent *extent) {
    const uint64_t *firsts = queue->first_requests;
    if (queue->cycle_requests)
        return find_request_in_cycle(queue, request, extent);
    if (!firsts) {
        uint64_t part = request % queue->parts_per_object;
        queue_find_object(queue, request / queue->parts_per_object, extent);
        return part;
    }
    uint64_t object = find_among(firsts, queue->set->count, request);
    queue_find_object(queue, object, extent);
    return request - firsts[object];
}

static uint64_t claim_length(const struct queue *queue, uint64_t claimed_before, uint64_t start,
                             uint64_t end) {
    const struct plan *plan = queue->plan;
    struct extent extent;
    if (queue->set->direction == PLAN_WRITE) { /* one thread creates, fills and flushes an object */
        queue_find_request(queue, start % queue->requests_per_pass, &extent);
        return extent.parts;
    }
    if (queue->popularity.ranks && !plan->random)
        return 1;
    /* Claims shrink towards the end, so that the threads finish together. */
    uint64_t left = MIN(end - start, queue->requests_per_pass);
    uint64_t threads = queue->partitions ? plan->threads / plan->partitions : plan->threads;
    uint64_t fair = threads == 1 ? left : MAX(1, left / (2 * threads));
    if (queue->set->direction > PLAN_STAT) /* a listing or a deletion is work enough */
        return 1;
    uint64_t grown = MAX(1, claimed_before / CLAIM_GROWTH_DIVISOR);
    uint64_t batch = MIN(MIN(fair, grown), MOST_SMALL_REQUESTS_CLAIMED);
    if (plan->random || queue->set->direction == PLAN_STAT)
        return batch;
    /* Or the threads would pass the cursor's cache line around for every object. */
    if (queue->most_parts == 1 && threads > 1)
        return MAX(1, MIN(batch, SMALL_OBJECTS_CLAIM_BYTES / MAX(1, queue->set->request_bytes)));
    uint64_t part = queue_find_request(queue, start % queue->requests_per_pass, &extent);
    return MIN(MIN(fair, extent.parts - part), MAX(1, CLAIM_BYTES / queue->set->request_bytes));
}

static bool claim_next(struct queue *queue, struct queue_claim *claim) {
    struct partition *own =
        queue->partitions ? &queue->partitions[claim->thread % queue->plan->partitions] : NULL;
    _Atomic uint64_t *cursor = own ? &own->cursor : &queue->cursor;
    uint64_t start = atomic_load_explicit(cursor, memory_order_relaxed), end;
    uint64_t limit = own ? own->end : queue->end;
    do {
        if (start >= limit)
            return false;
        end = start + claim_length(queue, claim->claimed_requests, start, limit);
    } while (!atomic_compare_exchange_weak(cursor, &start, end));
    claim->start = claim->next = start;
    claim->end = end;
    claim->claimed_requests += end - start;
    return true;
}

/* The claim is one object's place in the pass. Another is written there, whose size may differ. */
static void next_random_write(const struct queue *queue, struct queue_claim *claim,
                              struct extent *extent) {
    const struct object_set *set = queue->set;
    extent->pass = claim->start / queue->requests_per_pass;
    bool is_partial = !queue->plan->duration_ns && extent->pass == set->transfers / set->count;
    uint64_t objects = is_partial ? set->transfers % set->count : set->count;
    queue_find_request(queue, claim->start % queue->requests_per_pass, extent);
    queue_find_object(queue, shuffle(extent->object, objects, extent->pass), extent);
    claim->end = claim->start + extent->parts;
    uint64_t part =
        shuffle(claim->next++ - claim->start, extent->parts, claim->start / extent->parts);
    extent->offset = part * set->request_bytes;
    extent->closes_object = claim->next == claim->end;
}

/* Fills in all of an extent but its pass. An object's extent is that of its first request. */
static void find_rank(const struct queue *queue, uint64_t rank, struct extent *extent) {
    uint64_t chosen = shuffle(rank, queue->popularity.ranks, RANK_SEED);
    extent->offset = 0;
    if (queue->plan->random)
        extent->offset = queue_find_request(queue, chosen, extent) * queue->set->request_bytes;
    else
        queue_find_object(queue, chosen, extent);
}

uint64_t queue_bytes_of_rank(const struct queue *queue, uint64_t rank) {
    struct extent extent;
    find_rank(queue, rank, &extent);
    uint64_t left = extent.object_bytes - extent.offset;
    return queue->plan->random ? MIN(left, queue->set->request_bytes) : left;
}

/* The claim is some draws of requests, or one draw of an object, which then takes all its parts. */
static void next_drawn(struct queue *queue, struct queue_claim *claim, struct extent *extent) {
    uint64_t position = claim->next++, draw = queue->plan->random ? position : claim->start;
    if (draw == position) {
        claim->rank = zipf_rank(&queue->zipf, draw);
        popularity_count(&queue->popularity, claim->thread, claim->rank);
    }
    find_rank(queue, claim->rank, extent);
    extent->pass = draw / queue->popularity.ranks;
    if (!queue->plan->random) {
        claim->end = draw + extent->parts;
        extent->offset = (position - draw) * queue->set->request_bytes;
    }
    extent->closes_object = queue->plan->random || claim->next == claim->end;
}

bool queue_next(struct queue *queue, struct queue_claim *claim, struct extent *extent) {
    if (claim->next == claim->end && !claim_next(queue, claim))
        return false;
    const struct plan *plan = queue->plan;
    if (queue->popularity.ranks) {
        next_drawn(queue, claim, extent);
        return true;
    }
    if (plan->random && queue->set->direction == PLAN_WRITE) {
        next_random_write(queue, claim, extent);
        return true;
    }
    uint64_t position = claim->next++, request = position % queue->requests_per_pass;
    /* A last, partial pass is shuffled within itself, so that it too covers whole objects. */
    uint64_t pass_requests = MIN(queue->requests_per_pass, queue->end - (position - request));
    extent->pass = position / queue->requests_per_pass;
    extent->closes_object = plan->random || queue->most_parts == 1 || claim->next == claim->end;
    if (plan->random)
        request = shuffle(request, pass_requests, extent->pass);
    extent->offset = queue_find_request(queue, request, extent) * queue->set->request_bytes;
    return true;
}

bool queue_note_failed_part(struct queue *queue, uint64_t object, uint64_t pass) {
    bool is_first = atomic_exchange(&queue->failed[object].last_pass, pass + 1) != pass + 1;
    atomic_fetch_add(&queue->failed[object].passes, is_first);
    return is_first;
}

void queue_note_failed_close(struct queue *queue, uint64_t object) {
    atomic_fetch_add(&queue->failed[object].passes, 1);
}

static uint64_t without_failed(struct failed_reads *failed, uint64_t whole) {
    uint64_t passes = atomic_load(&failed->passes);
    while (passes &&
           !atomic_compare_exchange_weak(&failed->passes, &passes, passes - MIN(passes, whole)))
        continue;
    return whole - MIN(passes, whole);
}

uint64_t queue_credit(struct queue *queue, uint64_t object, uint64_t parts, uint64_t done) {
    uint64_t whole = done / parts, rest = done % parts;
    if (rest && atomic_fetch_add(&queue->parts_done[object], rest) % parts + rest >= parts)
        whole++;
    return whole && queue->failed ? without_failed(&queue->failed[object], whole) : whole;
}

bool queue_is_unchanged(struct queue *queue, uint64_t object, uint64_t version) {
    uint64_t first = atomic_load_explicit(&queue->versions[object], memory_order_relaxed);
    return (!first && atomic_compare_exchange_strong(&queue->versions[object], &first, version)) ||
           first == version;
}

double queue_passes_claimed(const struct queue *queue) {
    uint64_t per_pass = queue->popularity.ranks ?: queue->requests_per_pass;
    return per_pass ? (double)queue->cursor / (double)per_pass : 0;
}

/* A generated object is "ff/0000000123": its folder in hexadecimal, then its number. */
const char *object_name(const struct object_set *set, uint64_t object,
                        char buffer[GENERATED_NAME_BYTES]) {
    if (set->names)
        return set->names + set->name_starts[object];
    object = object_number(set, object);
    unsigned folder = (unsigned)(object % set->folders);
    buffer[0] = "0123456789abcdef"[folder >> 4 & 15];
    buffer[1] = "0123456789abcdef"[folder & 15];
    buffer[2] = '/';
    for (int digit = 12; digit > 2; digit--, object /= 10)
        buffer[digit] = (char)('0' + object % 10);
    buffer[13] = '\0';
    return buffer;
}
