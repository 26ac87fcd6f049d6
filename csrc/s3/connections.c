#include "s3/connections.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/worker.h"
#include "stats/clock.h"

#define OPENING_NS NS_PER_SECOND
#define TLS_RECORD_BYTES (17 * 1024)
#define LARGEST_TLS_BUFFER_BYTES (256 * 1024)

int connections_init(struct connections *pool, struct worker *worker, unsigned target) {
    const struct object_set *set = &worker->plan->sets[target];
    *pool = (struct connections){.worker = worker, .target = target};
    if (set->protocol->kind != PROTOCOL_S3)
        return 0;
    pool->bucket = set->location;
    return (pool->all = calloc(worker->depth, sizeof *pool->all)) ? 0 : -ENOMEM;
}

void connections_destroy(struct connections *pool) {
    for (unsigned i = 0; i < pool->made; i++)
        stream_close(&pool->all[i].stream);
    free(pool->all);
}

static struct connection *make_connection(struct connections *pool) {
    const struct worker *worker = pool->worker;
    assert(pool->made < worker->depth);
    const struct thread_placement *placement = worker->placement;
    unsigned index = pool->made++;
    struct connection *connection = &pool->all[index];
    if (placement->interfaces) {
        size_t at = (index + pool->target) % worker->depth;
        connection->interface = placement->interfaces + at * INTERFACE_NAME_BYTES;
        /* Interfaces take turns, so each would otherwise keep meeting the same few servers. */
        index = index / placement->distinct_interfaces + index % placement->distinct_interfaces;
    }
    /* Consecutive within a target, over all threads, so that each target meets every server. */
    connection->number = worker->first_request / worker->plan->set_count + pool->target + index;
    connection->stream =
        (struct stream){.engine = worker->plan->engine, .io = worker->io, .socket.fd = -1};
    return connection;
}

struct connection *connections_take(struct connections *pool) {
    struct connection *connection = pool->first_idle;
    if (!connection)
        return make_connection(pool);
    pool->first_idle = connection->next_idle;
    return connection;
}

void connections_return(struct connections *pool, struct connection *connection) {
    connection->next_idle = NULL;
    *(pool->first_idle ? &pool->last_idle->next_idle : &pool->first_idle) = connection;
    pool->last_idle = connection;
}

void connections_open(struct connections *pool, struct connection *connection) {
    const struct plan *plan = pool->worker->plan;
    enum direction direction = plan->sets[pool->target].direction;
    size_t body_bytes = MIN(plan->slot_bytes + TLS_RECORD_BYTES, LARGEST_TLS_BUFFER_BYTES);
    bucket_pick_server(pool->bucket, connection->number, connection->interface,
                       connection->has_failed, &connection->server);
    struct tls_options tls = {
        .context = pool->bucket->tls,
        .server_name = connection->server.name,
        .send_buffer_bytes = direction == PLAN_WRITE ? body_bytes : TLS_RECORD_BYTES,
        .receive_buffer_bytes = direction == PLAN_READ ? body_bytes : TLS_RECORD_BYTES,
    };
    pool->worker->counters[direction].opens++;
    stream_connect(&connection->stream, &connection->server.address, connection->server.interface,
                   &tls);
}

static void on_opened_ahead(struct stream *stream, int64_t result) {
    struct connection *connection = CONTAINER_OF(stream, struct connection, stream);
    --*(unsigned *)connection->user;
    connection->has_failed = result < 0;
    if (connection->has_failed)
        stream_close(stream);
}

static void abort_unfinished(struct connections *pool) {
    for (unsigned i = 0; i < pool->made; i++)
        if (pool->all[i].stream.task != STREAM_IDLE)
            stream_abort(&pool->all[i].stream);
}

int connections_open_ahead(struct connections *pools, unsigned count) {
    struct worker *worker = pools->worker;
    unsigned pending = 0;
    for (unsigned i = 0; i < worker_all_requests(worker); i++) {
        struct connections *pool = &pools[(worker->next_targets[PLAN_READ] + i) % count];
        if (!pool->bucket)
            continue;
        struct connection *connection = make_connection(pool);
        pending++;
        connection->user = &pending;
        connection->stream.done = on_opened_ahead;
        connections_return(pool, connection);
        connections_open(pool, connection);
    }
    for (uint64_t until_ns = monotonic_ns() + OPENING_NS; pending;) {
        uint64_t now_ns = monotonic_ns();
        for (unsigned i = 0; now_ns >= until_ns && i < count; i++)
            abort_unfinished(&pools[i]);
        struct io_list completed = {0};
        int error =
            worker->plan->engine->wait(worker->io, now_ns, now_ns + OPENING_NS / 20, &completed);
        if (error)
            return error;
        for (struct io_op *op; (op = io_list_take(&completed));)
            io_finish(op);
    }
    return 0;
}
