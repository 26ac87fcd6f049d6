/* Learns that work on a thread's stream has ended, without holding up the stream or the loop. */
#pragma once
#include "gpu/context.h"

/* Calls `done` from the loop once all that is on the stream has ended. The operation's result is
 * `so_far`, or else the stream's own error. */
void gpu_await_stream(struct request *request, cuda_result so_far, void (*done)(struct io_op *));
uint64_t gpu_poll(struct worker *worker);
