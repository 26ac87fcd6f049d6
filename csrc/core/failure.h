/* What follows when a step fails: a retry, a failed request in a run that goes on, or a halt. */
#pragma once
#include "core/request.h"

#define LONGEST_BACK_OFF_NS UINT64_C(2000000000)
#define NEVER_RETRY UINT64_MAX

/* Tries the step again after at least the given wait (within LONGEST_BACK_OFF_NS). With
 * NEVER_RETRY, or no retries left, the request has failed. */
void request_step_failed(struct request *request, struct failure failure, uint64_t retry_after_ns);
/* Fails the request, and the run unless the plan allows for that. It leaves the step going. */
void request_record_failure(struct request *request, struct failure failure);
/* Fails a request that is not made, because its object could not be created. */
void request_fail_with_object(struct request *request);
