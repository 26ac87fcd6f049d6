#include "core/payload.h"

#include <sys/param.h>

#include "core/worker.h"
#include "data/pattern.h"
#include "stats/clock.h"

#define END_BYTES 16
#define LARGE_PIECE_BYTES (256 * 1024)

static void make_piece(struct request *request) {
    struct worker *worker = request->worker;
    /* The CPU clock costs a system call, more than a small piece does. */
    clockid_t clock =
        request->piece_bytes >= LARGE_PIECE_BYTES ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
    uint64_t before_ns = clock_ns(clock);
    pattern_make(request->piece, request->piece_bytes, request->object->pattern_origin,
                 request->piece_offset);
    uint64_t after_ns = clock_ns(clock);
    worker->tally.making_ns += after_ns - before_ns;
    worker->now_ns = clock == CLOCK_MONOTONIC ? after_ns : monotonic_ns();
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

static bool range_is_right(const struct request *request, uint64_t start, uint64_t length,
                           uint64_t *wrong_offset) {
    uint64_t offset = request->piece_offset + start;
    size_t right =
        pattern_check(request->piece + start, length, request->object->pattern_origin, offset);
    *wrong_offset = offset + right;
    return right == length;
}

bool payload_is_right(const struct request *request, uint64_t *wrong_offset) {
    enum check check = request->worker->plan->check;
    uint64_t bytes = request->piece_bytes;
    if (check == CHECK_LENGTH)
        return true;
    if (check == CHECK_EVERY_BYTE || bytes <= 2 * END_BYTES)
        return range_is_right(request, 0, bytes, wrong_offset);
    __builtin_prefetch(request->piece + bytes - END_BYTES); /* both ends miss the cache: overlap */
    return range_is_right(request, 0, END_BYTES, wrong_offset) &&
           range_is_right(request, bytes - END_BYTES, END_BYTES, wrong_offset);
}
