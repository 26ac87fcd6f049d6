#include "load/solo.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "file/file.h"
#include "load/files.h"
#include "load/source.h"
#include "stats/clock.h"

/* Each read costs a wake-up, but signals are seen only between them. */
#define SMALLEST_READ_BYTES (UINT64_C(64) << 20)
#define LARGEST_READ_BYTES (UINT64_C(1) << 30)
#define READ_NS (500 * NS_PER_MS)

int solo_init(struct solo *solo) {
    solo->read_bytes = SMALLEST_READ_BYTES;
    return slots_init(&solo->slot, 1, LARGEST_UNDIVIDED_BYTES + SLOT_HEADROOM_BYTES, true);
}

void solo_destroy(struct solo *solo) {
    slots_destroy(&solo->slot);
}

static bool is_resident(uint8_t *address) {
    unsigned char state = 0;
    return !mincore(address - (uintptr_t)address % (uintptr_t)getpagesize(), 1, &state) &&
           state & 1;
}

/* The kernel cuts a direct read into requests by itself, and keeps them all in flight. Threads help
 * only if they have pages to fault in, or bytes to copy. */
static bool needs_no_threads(const struct item *item) {
    return item->size_bytes <= LARGEST_UNDIVIDED_BYTES ||
           (source_lines_up(item->destination, item->offset) && source_is_on_drive(item) &&
            is_resident(item->destination + item->size_bytes / 2));
}

static enum solo_state fail(struct solo *solo) {
    if (!file_error_may_pass(solo->failure.error_number))
        return SOLO_FAILED;
    source_close(solo->item);
    solo->item->seen = false;
    solo->item->size_bytes = solo->asked_bytes;
    return SOLO_GIVEN_UP;
}

enum solo_state solo_begin(struct solo *solo, const struct plan *plan, struct item *item) {
    solo->item = item;
    solo->asked_bytes = item->size_bytes;
    solo->done_bytes = 0;
    if (!source_open(item, &solo->failure))
        return fail(solo);
    return needs_no_threads(item) || !files_divide(plan, item) ? SOLO_READING : SOLO_OVER;
}

static void size_next_read(struct solo *solo, uint64_t length, uint64_t took_ns) {
    if (length < SMALLEST_READ_BYTES / 2)
        return;
    uint64_t bytes = roundup(length * READ_NS / MAX(took_ns, 1), SMALLEST_READ_BYTES);
    solo->read_bytes = MIN(bytes, LARGEST_READ_BYTES);
}

enum solo_state solo_advance(struct solo *solo) {
    uint64_t start_ns = monotonic_ns();
    struct item *item = solo->item;
    uint64_t offset = item->offset + solo->done_bytes;
    uint64_t length =
        MIN(item->size_bytes - solo->done_bytes, solo->read_bytes - offset % PART_ALIGNMENT_BYTES);
    struct iovec slot = {solo->slot.memory, LARGEST_UNDIVIDED_BYTES};
    if ((length && !source_read(item, offset, length, item->destination + solo->done_bytes, slot,
                                &solo->failure)) ||
        !source_finish(item, length, &solo->failure))
        return fail(solo);
    size_next_read(solo, length, monotonic_ns() - start_ns);
    solo->done_bytes += length;
    return solo->done_bytes < item->size_bytes ? SOLO_READING : SOLO_OVER;
}
