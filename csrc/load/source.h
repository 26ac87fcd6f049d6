/* A file or block device as an item's source. These block, unless the item is `on_drive`; even then
 * opening and reading do. Those that return bool give false with the failure filled in. */
#pragma once
#include <fcntl.h>
#include <sys/uio.h>

#include "core/batch.h"

/* O_NONBLOCK, or a FIFO would wait for a writer before it could be refused. */
#define SOURCE_OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOATIME | O_DIRECT)

/* Opens the item unless it has its `fd`, without whichever flags are refused. It is then `seen`. */
bool source_open(struct item *item, struct failure *failure);

/* Whether an open item takes direct reads of whole pages, as a drive does. */
bool source_is_on_drive(const struct item *item);

/* Whether the pages of the source fall on pages of the memory, as direct I/O into that needs. */
static inline bool source_lines_up(const uint8_t *home, uint64_t offset) {
    return ((uintptr_t)home - offset) % PART_ALIGNMENT_BYTES == 0;
}

/* Reads a range of the item into host memory at `home`, or if that is NULL into the slot, where it
 * must then fit. Returns where the bytes are, or NULL. The slot has its headroom too. */
uint8_t *source_read(const struct item *item, uint64_t offset, uint64_t length, uint8_t *home,
                     struct iovec slot, struct failure *failure);

/* Counts bytes as read. After the last, checks that the source is unchanged, and closes it. */
bool source_finish(struct item *item, uint64_t length, struct failure *failure);

/* Does nothing unless it is open. */
void source_close(struct item *item);
