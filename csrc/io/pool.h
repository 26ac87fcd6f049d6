/* Threads for the calls that would block a loop. They start on demand, and answer by eventfd. */
#pragma once
#include <pthread.h>

#include "io/io.h"

struct pool {
    int event_fd;
    pthread_mutex_t lock;
    pthread_cond_t work_queued;
    struct io_list queued, completed;
    pthread_t *threads;
    unsigned started, limit, asleep;
    bool thread_coming, closing;
};

int pool_init(struct pool *pool, unsigned depth);
void pool_submit(struct pool *pool, struct io_op *op);
void pool_collect(struct pool *pool, struct io_list *completed);
void pool_destroy(struct pool *pool);
