/* A file or block device as an item's source. source_open and source_read may block, and so may the
 * others unless the item is `on_drive`. Those that return bool fill in the failure when false. */
#pragma once
#include <fcntl.h>
#include <sys/uio.h>

#include "core/batch.h"

/* O_NONBLOCK, or a FIFO would wait for a writer before it could be refused. */
#define SOURCE_OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOATIME | O_DIRECT)

/* Opens the item unless it has its `fd`, dropping refused flags, and records its size. */
bool source_open(struct item *item, struct failure *failure);

/* Whether an open item takes direct reads of whole pages, as a drive does. */
bool source_is_on_drive(const struct item *item);

/* Whether page boundaries in the source and in memory coincide, as direct I/O needs. */
static inline bool source_is_page_aligned(const uint8_t *destination, uint64_t offset) {
    return ((uintptr_t)destination - offset) % PART_ALIGNMENT_BYTES == 0;
}

/* Reads a range of the item into host memory at `destination`. If that is NULL, the range must fit
 * into the slot, and stays there. Returns where the bytes are, or NULL. The slot must be followed
 * by SLOT_HEADROOM_BYTES, for the partial pages at either end. */
uint8_t *source_read(const struct item *item, uint64_t offset, uint64_t length,
                     uint8_t *destination, struct iovec slot, struct failure *failure);

/* Counts bytes as read. After the last, checks that the source is unchanged, and closes it. */
bool source_finish(struct item *item, uint64_t length, struct failure *failure);

/* Closes the item's file, if it is open. */
void source_close(struct item *item);
