#include "core/payload.h"

#include <string.h>
#include <sys/param.h>

#include "core/worker.h"
#include "data/pattern.h"
#include "stats/clock.h"

#define END_BYTES 16
#define LARGE_PIECE_BYTES (256 * 1024)

/* Where the piece ends up, or starts from. A copy is over before the next begins, so its place is
 * free again at once. */
static uint8_t *home_of(const struct request *request) {
    struct worker *worker = request->worker;
    const struct destination *destination = &worker->plan->destination;
    if (!destination->memory)
        return request->piece;
    if (!destination->places)
        return destination->memory + request->piece_offset;
    uint8_t *place = slots_take(&worker->places);
    slots_return(&worker->places, place);
    return place;
}

static void make_piece(struct request *request) {
    struct worker *worker = request->worker;
    uint8_t *home = home_of(request);
    /* The CPU clock costs a system call, more than a small piece does. */
    clockid_t clock =
        request->piece_bytes >= LARGE_PIECE_BYTES ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
    uint64_t before_ns = clock_ns(clock);
    pattern_make(home, request->piece_bytes, request->object->pattern_origin,
                 request->piece_offset);
    uint64_t after_ns = clock_ns(clock);
    worker->tally.making_ns += after_ns - before_ns;
    worker->now_ns = clock == CLOCK_MONOTONIC ? after_ns : monotonic_ns();
    if (home != request->piece) /* after the clock is read: the copy is part of the request */
        memcpy(request->piece, home, request->piece_bytes);
}

void payload_seek(struct request *request, uint64_t offset) {
    struct worker *worker = request->worker;
    payload_release(request);
    request->piece = request->slot = slots_take(&worker->slots);
    request->piece_offset = offset;
    request->piece_bytes =
        MIN(worker->plan->slot_bytes, request->offset + request->length - offset);
    if (worker->plan->direction == PLAN_WRITE)
        make_piece(request);
}

void payload_release(struct request *request) {
    if (request->slot)
        slots_return(&request->worker->slots, request->slot);
    request->slot = NULL;
}

static bool range_is_right(const struct request *request, const uint8_t *home, uint64_t start,
                           uint64_t length, uint64_t *wrong_offset) {
    uint64_t offset = request->piece_offset + start;
    size_t right = pattern_check(home + start, length, request->object->pattern_origin, offset);
    *wrong_offset = offset + right;
    return right == length;
}

bool payload_deliver(const struct request *request, uint64_t *wrong_offset) {
    struct worker *worker = request->worker;
    enum check check = worker->plan->check;
    uint64_t bytes = request->piece_bytes;
    uint8_t *home = home_of(request);
    if (home != request->piece) {
        memcpy(home, request->piece, bytes);
        worker->now_ns = worker->reaped_ns = monotonic_ns(); /* only now has it arrived */
    }
    if (check == CHECK_LENGTH)
        return true;
    if (check == CHECK_EVERY_BYTE || bytes <= 2 * END_BYTES)
        return range_is_right(request, home, 0, bytes, wrong_offset);
    __builtin_prefetch(home + bytes - END_BYTES); /* both ends miss the cache: overlap */
    return range_is_right(request, home, 0, END_BYTES, wrong_offset) &&
           range_is_right(request, home, bytes - END_BYTES, END_BYTES, wrong_offset);
}
