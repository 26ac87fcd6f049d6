/* Socket operations for the epoll engine: each is tried, and parked if it would block. */
#pragma once
#include "io/io.h"

/* Either appends the operation to `completed`, or parks it on its socket, which `epoll_fd` then
 * reports by the address of its io_file. Call again with the parked operation on each event. */
void socket_attempt(int epoll_fd, struct io_op *op, struct io_list *completed);
