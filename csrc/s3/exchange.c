/* Connecting and sending, and how an exchange ends. */
#include "s3/exchange.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/copy.h"
#include "core/payload.h"
#include "core/worker.h"

/* A server that joins the parts of an upload sends only white space meanwhile, for minutes. */
#define TIMEOUTS_TO_COMPLETE_UPLOAD 10

int exchange_init(struct exchange *exchange, struct request *request) {
    /* Room for the largest; only the pages that are used become memory. */
    *exchange = (struct exchange){
        .request = request,
        .request_head = malloc(EXCHANGE_HEAD_BYTES),
        .reply_space = malloc(HTTP_MAX_HEAD_BYTES + EXCHANGE_TEXT_BYTES),
    };
    return exchange->request_head && exchange->reply_space ? 0 : -ENOMEM;
}

void exchange_destroy(struct exchange *exchange) {
    free(exchange->request_head);
    free(exchange->reply_space);
}

inline void exchange_release(struct exchange *exchange) {
    if (exchange->connection)
        connections_return(exchange->client->connections, exchange->connection);
    exchange->connection = NULL;
    exchange->renewed_credentials = exchange->resent = false;
}

void exchange_succeed(struct exchange *exchange) {
    exchange_release(exchange);
    request_step_done(exchange->request);
}

void exchange_fail(struct exchange *exchange, struct failure failure, uint64_t retry_after_ns) {
    if (!failure.offset)
        failure.offset = exchange->request->offset;
    request_step_failed(exchange->request, failure, retry_after_ns);
}

/* Such a write follows a HEAD, so it never has a new connection, and is sent again only once. */
static bool looks_first(const struct exchange *exchange) {
    return exchange_creates_copy(exchange) &&
           guard_of(exchange->client->connections->bucket, exchange->operation) != GUARD_BY_HEADER;
}

void exchange_resend(struct exchange *exchange) {
    stream_close(&exchange->connection->stream);
    counters_of(exchange->request)->resent++;
    exchange->resent = true;
    payload_rewind(exchange->request);
    if (looks_first(exchange))
        request_begin_step(exchange->request, exchange->request->step);
    else
        exchange_start(exchange);
}

void exchange_lose_connection(struct exchange *exchange, int64_t result) {
    struct stream *stream = &exchange->connection->stream;
    struct failure failure = {.cause = FAILED_CONNECTION};
    stream_close(stream);
    if (worker_halted(exchange->request->worker) || copy_lacks_source(exchange->request)) {
        request_drop(exchange->request);
        return;
    }
    /* Servers close idle connections, and ours may have crossed that with a request. */
    if (exchange->reused && !exchange->answered && !exchange->aborted &&
        !(looks_first(exchange) && exchange->resent)) {
        exchange_resend(exchange);
        return;
    }
    exchange->connection->has_failed = true;
    if (exchange->aborted) {
        failure.cause = FAILED_TIMEOUT;
    } else if (result == STREAM_UNTRUSTED || result == STREAM_TLS_FAILED) {
        failure.cause = result == STREAM_UNTRUSTED ? FAILED_CERTIFICATE : FAILED_TLS;
        snprintf(failure.detail, sizeof failure.detail, "%s", stream->problem ?: "");
    } else {
        failure.error_number = (int)-(exchange->send_error ?: result);
    }
    bool lasting = result == STREAM_UNTRUSTED || result == -EMFILE || result == -ENFILE;
    exchange_fail(exchange, failure, lasting ? NEVER_RETRY : 0);
}

static struct iovec piece_of(const struct request *request) {
    return (struct iovec){request->piece, request->piece_bytes};
}

static void send_piece(struct request *request, bool loaded) {
    struct exchange *exchange = exchange_of(request);
    if (loaded)
        stream_send(&exchange->connection->stream, piece_of(request), (struct iovec){0});
    else
        exchange_lose_connection(exchange, 0);
}

static void on_sent(struct stream *stream, int64_t result) {
    struct exchange *exchange = exchange_on(stream);
    struct request *request = exchange->request;
    if (result < 0 || !exchange_sends_payload(exchange) || payload_is_last(request)) {
        /* A server that has refused an upload may stop reading it. Its reply says why. */
        exchange->send_error = result == STREAM_TLS_FAILED ? -ECONNRESET : result;
        exchange_receive_reply(exchange);
    } else if (worker_halted(request->worker)) {
        exchange_lose_connection(exchange, 0);
    } else {
        payload_advance_after_transfer(request);
        payload_load(request, send_piece);
    }
}

static void send_request(struct request *request, bool loaded) {
    struct exchange *exchange = exchange_of(request);
    struct stream *stream = &exchange->connection->stream;
    struct span head = exchange_write_head(exchange);
    struct iovec first = {(char *)head.start, head.length};
    struct iovec body = {(char *)exchange->document.start, exchange->document.length};
    if (!head.length) {
        struct failure failure = {.cause = FAILED_CONNECTION, .error_number = EMSGSIZE};
        exchange_fail(exchange, failure, NEVER_RETRY);
    } else if (!loaded || worker_halted(request->worker)) {
        request_drop(request);
    } else if (exchange->operation == GET_OBJECT && stream_send_silently(stream, first)) {
        exchange_receive_reply(exchange);
    } else {
        stream->done = on_sent;
        stream_send(stream, first,
                    exchange_sends_payload(exchange) ? piece_of(exchange->request) : body);
    }
}

static void on_connected(struct stream *stream, int64_t result) {
    struct exchange *exchange = exchange_on(stream);
    exchange->request->server = exchange->connection->server.number;
    if (result < 0)
        exchange_lose_connection(exchange, result);
    else if (exchange_sends_payload(exchange))
        payload_load(exchange->request, send_request);
    else
        send_request(exchange->request, true);
}

static void connect_and_send(struct exchange *exchange) {
    struct stream *stream = &exchange->connection->stream;
    ASSERT_REQUEST_IS(exchange->request, REQUEST_ISSUED);
    FOR_ASSERTIONS(stream->op.owner_has_io = &exchange->request->has_io);
    exchange->connection->user = exchange;
    exchange->reused = stream_is_open(stream);
    exchange->aborted = exchange->answered = false;
    exchange->send_error = 0;
    exchange->moved_bytes_at_progress = exchange->reused ? stream_moved_bytes(stream) : 0;
    exchange->slow_timeouts = 0;
    exchange->request->progress_ns = exchange->request->worker->now_ns;
    if (exchange->reused) {
        on_connected(stream, 0);
    } else {
        stream->done = on_connected;
        connections_open(exchange->client->connections, exchange->connection);
    }
}

/* A head may need a digest of the payload. One of several pieces is then loaded twice: once to be
 * hashed, and once to be sent. */
static void hash_piece(struct request *request, bool loaded) {
    struct exchange *exchange = exchange_of(request);
    if (!loaded || worker_halted(request->worker)) {
        request_drop(request);
        return;
    }
    const struct bucket *bucket = exchange->client->connections->bucket;
    if (bucket->sign_payload)
        SHA256_Update(&exchange->payload_hash, request->piece, request->piece_bytes);
    if (bucket->checksum)
        exchange->payload_crc = crc_extend(bucket->checksum, exchange->payload_crc, request->piece,
                                           request->piece_bytes);
    if (payload_is_last(request)) {
        payload_rewind(request);
        connect_and_send(exchange);
    } else {
        payload_advance(request);
        payload_load(request, hash_piece);
    }
}

void exchange_start(struct exchange *exchange) {
    struct connections *pool = exchange->client->connections;
    if (!exchange->connection)
        exchange->connection = connections_take(pool);
    if (exchange_sends_payload(exchange) &&
        (pool->bucket->sign_payload || pool->bucket->checksum) &&
        !payload_is_last(exchange->request)) {
        SHA256_Init(&exchange->payload_hash);
        exchange->payload_crc = 0;
        payload_load(exchange->request, hash_piece);
    } else {
        connect_and_send(exchange);
    }
}

static void abort_exchange(struct exchange *exchange) {
    exchange->aborted = true;
    stream_abort(&exchange->connection->stream);
}

static bool is_write_sent_whole(const struct exchange *exchange) {
    return (exchange->operation == PUT_OBJECT || exchange->operation == COMPLETE_UPLOAD) &&
           exchange->connection->stream.task == STREAM_RECEIVING;
}

void exchange_cancel(struct exchange *exchange) {
    /* A write that was sent whole will take effect. Hanging up would let it do so unseen, and
     * perhaps after the clean-up. */
    if (!is_write_sent_whole(exchange))
        abort_exchange(exchange);
}

/* Returns whether enough has moved since the request's progress_ns, and if so advances that. */
static bool note_progress(struct exchange *exchange) {
    struct request *request = exchange->request;
    const struct plan *plan = request->worker->plan;
    uint64_t now_ns = request->worker->now_ns;
    struct stream_activity activity = stream_activity(&exchange->connection->stream, now_ns);
    if (activity.last_ns + plan->timeout_ns < now_ns)
        return false;
    bool is_slow = activity.moved_bytes <
                   exchange->moved_bytes_at_progress + plan_fewest_bytes_per_timeout(plan);
    if (is_slow && (exchange->operation != COMPLETE_UPLOAD ||
                    ++exchange->slow_timeouts >= TIMEOUTS_TO_COMPLETE_UPLOAD))
        return false;
    request->progress_ns = activity.last_ns;
    exchange->moved_bytes_at_progress = activity.moved_bytes;
    return true;
}

void exchange_check_stall(struct exchange *exchange) {
    if (note_progress(exchange))
        return;
    counters_of(exchange->request)->abandoned +=
        !exchange->aborted && is_write_sent_whole(exchange);
    abort_exchange(exchange);
}
