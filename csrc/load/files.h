/* The protocol for a batch of files. A request is one visit to the pool, so that page faults,
 * copies and the page cache are spread over threads, whatever the engine and the filesystem. Small
 * files on a drive go through io_uring instead, since waking a thread for each would cost most. */
#pragma once
#include "core/batch.h"

/* An item up to this size is read in one request. */
#define LARGEST_UNDIVIDED_BYTES (UINT64_C(2) << 20)

extern const struct protocol batch_file_protocol;

/* For an item that has been opened: offers it in parts if it is large, and returns whether it is.
 */
bool files_divide(const struct plan *plan, struct item *item);
