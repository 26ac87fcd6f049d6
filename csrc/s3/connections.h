/* A thread's connections to one bucket. The one that has been idle longest is used next, so that
 * every server gets its turn even when few are busy. */
#pragma once
#include "s3/bucket.h"

struct worker;

struct connection {
    struct stream stream;
    struct server server;
    unsigned number; /* among those of all threads, which spreads them over the servers */
    bool has_failed; /* so it goes only to addresses that DNS still gives */
    void *user;
    struct connection *next_idle;
    const char *interface; /* NULL for any */
};

struct connections {
    struct worker *worker;
    struct bucket *bucket; /* NULL if the target is not on S3 */
    struct connection *all, *first_idle, *last_idle;
    unsigned target, made;
};

int connections_init(struct connections *pool, struct worker *worker, unsigned target);
void connections_destroy(struct connections *pool);

/* The connection may be closed. There is one for each of the thread's requests. */
struct connection *connections_take(struct connections *pool);
void connections_return(struct connections *pool, struct connection *connection);
void connections_open(struct connections *pool, struct connection *connection);

/* Connects ahead of a run, for a second at most. A request will meet and report what fails here. */
int connections_open_ahead(struct connections *pools, unsigned count);
