/* The protocol for a batch of files. A request is one blocking call in the thread pool, so that
 * page faults and copies are spread over threads, whatever the engine and the filesystem. Small
 * files on a drive go through io_uring instead, since waking a thread would cost more than the
 * read. */
#pragma once
#include "core/batch.h"

/* An item up to this size is read in one request. */
#define LARGEST_UNDIVIDED_BYTES (UINT64_C(2) << 20)

extern const struct protocol batch_file_protocol;

/* Divides an open item into parts if it is large, and returns whether it did. */
bool files_divide(const struct plan *plan, struct item *item);

/* Call this after the engine has failed, and before it is destroyed: closing a ring does not stop a
 * direct read that has reached the drive. It waits for those, or for the plan's timeout if the ring
 * no longer reports them. */
void files_await_ring(struct worker *worker);
