/* The protocol for a batch of files. Each request is one visit to the pool, so that page faults,
 * copies and the page cache are spread over threads, whatever the engine and the filesystem. */
#pragma once
#include "core/batch.h"

/* An item up to this size is read in one request. */
#define LARGEST_UNDIVIDED_BYTES (UINT64_C(2) << 20)

extern const struct protocol batch_file_protocol;

/* Opens an item. Returns false on failure. A large one is offered in parts, and `*divided` is set.
 */
bool files_begin_item(const struct plan *plan, struct item *item, bool *divided,
                      struct failure *failure);
