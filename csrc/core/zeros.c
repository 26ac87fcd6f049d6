#include "core/zeros.h"

#include <string.h>
#include <sys/param.h>

#include "core/worker.h"
#include "data/mix.h"

#define BLOCK_BYTES UINT64_C(4096) /* storage leaves out nothing smaller */
#define BLOCKS_SAMPLED 8
#define LONGEST_STRIDE UINT64_C(64)

/* Every piece at first, and then ever fewer. Chance picks them, since data may have a period. */
unsigned zeros_weight(struct request *request) {
    if (!request->worker->plan->samples_zeros)
        return 0;
    uint64_t seen = request->worker->targets[request->object->target].pieces_read++;
    uint32_t stride = (uint32_t)MIN(1 + seen / LONGEST_STRIDE, LONGEST_STRIDE);
    return (uint32_t)mix64(seen) % stride ? 0 : stride;
}

/* Takes one block from each eighth of the piece. Real data ends this at its first cache line. */
bool zeros_fill_piece(const struct request *request) {
    static const uint8_t zeros[BLOCK_BYTES];
    uint64_t blocks = howmany(request->piece_bytes, BLOCK_BYTES);
    uint64_t stride = howmany(blocks, BLOCKS_SAMPLED);
    for (uint64_t first = 0; first < blocks; first += stride) {
        uint64_t chance = mix64(request->piece_offset + first + 1);
        uint64_t start = (first + chance % MIN(stride, blocks - first)) * BLOCK_BYTES;
        if (memcmp(request->piece + start, zeros, MIN(BLOCK_BYTES, request->piece_bytes - start)))
            return false;
    }
    return true;
}

void zeros_count(struct request *request, unsigned weight, bool blank) {
    struct io_totals *totals = &request->worker->targets[request->object->target].totals;
    totals->sampled_bytes += weight * request->piece_bytes;
    totals->zero_bytes += blank ? weight * request->piece_bytes : 0;
}
