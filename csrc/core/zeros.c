#include "core/zeros.h"

#include <string.h>
#include <sys/param.h>

#include "core/worker.h"
#include "data/mix.h"

#define BLOCK_BYTES UINT64_C(4096) /* storage leaves out nothing smaller */
#define LONGEST_STRIDE UINT64_C(64)

/* Every piece at first, and then ever fewer. Chance picks them, since data may have a period. */
unsigned zeros_weight(struct request *request) {
    if (!request->worker->plan->samples_zeros)
        return 0;
    uint64_t seen = request->worker->targets[request->object->target].pieces_read++;
    uint32_t stride = (uint32_t)MIN(1 + seen / LONGEST_STRIDE, LONGEST_STRIDE);
    return (uint32_t)mix64(seen) % stride ? 0 : stride;
}

/* A whole number of blocks, so the last parts may be short or empty. */
static uint64_t part_bytes(const struct request *request) {
    return howmany(request->piece_bytes, ZEROS_PARTS * BLOCK_BYTES) * BLOCK_BYTES;
}

/* Takes one block from each part. Real data ends each comparison at its first cache line. */
struct zeros_findings zeros_examine(const struct request *request) {
    static const uint8_t zeros[BLOCK_BYTES];
    struct zeros_findings found = {0};
    uint64_t length = request->piece_bytes, stride = part_bytes(request);
    for (uint64_t part = 0, first = 0; first < length; part++, first += stride) {
        uint64_t choices = howmany(MIN(stride, length - first), BLOCK_BYTES);
        uint64_t start = first + mix64(request->piece_offset + first + 1) % choices * BLOCK_BYTES;
        found.has_data[part] =
            memcmp(request->piece + start, zeros, MIN(BLOCK_BYTES, length - start)) != 0;
    }
    return found;
}

void zeros_count(struct request *request, unsigned weight, struct zeros_findings found) {
    struct io_totals *totals = &request->worker->targets[request->object->target].totals;
    uint64_t length = request->piece_bytes, stride = part_bytes(request);
    totals->sampled_bytes += weight * length;
    for (uint64_t part = 0, first = 0; first < length; part++, first += stride)
        totals->zero_bytes += found.has_data[part] ? 0 : weight * MIN(stride, length - first);
}
