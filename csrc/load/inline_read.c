#include "load/inline_read.h"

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

int inline_read_init(struct inline_read *inline_read) {
    inline_read->read_bytes = SMALLEST_READ_BYTES;
    return slots_init(&inline_read->slot, 1, LARGEST_UNDIVIDED_BYTES + SLOT_HEADROOM_BYTES, true);
}

void inline_read_destroy(struct inline_read *inline_read) {
    slots_destroy(&inline_read->slot);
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
           (source_is_page_aligned(item->destination, item->offset) && source_is_on_drive(item) &&
            is_resident(item->destination + item->size_bytes / 2));
}

static enum inline_read_state fail(struct inline_read *inline_read) {
    if (!file_error_is_transient(inline_read->failure.error_number))
        return INLINE_FAILED;
    source_close(inline_read->item);
    inline_read->item->size_known = false;
    inline_read->item->size_bytes = inline_read->asked_bytes;
    return INLINE_RETRY_ON_THREADS;
}

enum inline_read_state inline_read_begin(struct inline_read *inline_read, const struct plan *plan,
                                         struct item *item) {
    inline_read->item = item;
    inline_read->asked_bytes = item->size_bytes;
    inline_read->done_bytes = 0;
    if (!source_open(item, &inline_read->failure))
        return fail(inline_read);
    return needs_no_threads(item) || !files_divide(plan, item) ? INLINE_READING : INLINE_DONE;
}

static void size_next_read(struct inline_read *inline_read, uint64_t length, uint64_t took_ns) {
    if (length < SMALLEST_READ_BYTES / 2)
        return;
    uint64_t bytes = roundup(length * READ_NS / MAX(took_ns, 1), SMALLEST_READ_BYTES);
    inline_read->read_bytes = MIN(bytes, LARGEST_READ_BYTES);
}

enum inline_read_state inline_read_advance(struct inline_read *inline_read) {
    uint64_t start_ns = monotonic_ns();
    struct item *item = inline_read->item;
    uint64_t offset = item->offset + inline_read->done_bytes;
    uint64_t length = MIN(item->size_bytes - inline_read->done_bytes,
                          inline_read->read_bytes - offset % PART_ALIGNMENT_BYTES);
    struct iovec slot = {inline_read->slot.memory, LARGEST_UNDIVIDED_BYTES};
    if ((length && !source_read(item, offset, length, item->destination + inline_read->done_bytes,
                                slot, &inline_read->failure)) ||
        !source_finish(item, length, &inline_read->failure))
        return fail(inline_read);
    size_next_read(inline_read, length, monotonic_ns() - start_ns);
    inline_read->done_bytes += length;
    return inline_read->done_bytes < item->size_bytes ? INLINE_READING : INLINE_DONE;
}
