/* Which request a thread makes next, and when that is due. */
#pragma once
#include "core/request.h"

#define NEVER_DUE UINT64_MAX

/* Prepares one of the thread's idle requests. Returns NULL when there is no more work. */
struct request *schedule_next(struct worker *worker);

/* Returns when the next page of a listing, or the next part of a replacement sample, is due. */
uint64_t schedule_follow_up(struct worker *worker, uint64_t bytes);

/* For training: reads another sample for a step whose own has failed, as a loader does. It takes an
 * idle request. */
void schedule_replacement(struct worker *worker, uint64_t step, uint64_t sample_units);

/* For training: delays the request's due time until its step has a free prefetch buffer. Returns
 * false while that time is unknown; the loop is woken when it is known. */
bool schedule_after_buffer_is_free(struct request *request);
