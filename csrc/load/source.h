/* A file or block device as an item's source. All of these block.
 *
 * Those that return bool give false with the failure filled in. */
#pragma once
#include "core/batch.h"

/* With O_DIRECT if the filesystem has it. The item is then `seen`, and has its `fd`. */
bool source_open(struct item *item, struct failure *failure);

/* Reads a range of the item into host memory at `home`, or into the slot if that is NULL. Returns
 * where the bytes are, or NULL. The slot has room for the range and two more pages. */
uint8_t *source_read(const struct item *item, uint64_t offset, uint64_t length, uint8_t *home,
                     uint8_t *slot, struct failure *failure);

/* Counts bytes as read. After the item's last, checks that the source is unchanged, and closes it.
 */
bool source_finish(struct item *item, uint64_t length, struct failure *failure);

/* Does nothing unless it is open. */
void source_close(struct item *item);
