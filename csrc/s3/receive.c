/* Receiving a reply. A GET's reply goes into its slot, head included, and the body is not moved.
 * For a batch in host memory, the body is received straight into the caller's array. */
#include <sys/param.h>

#include "core/batch.h"
#include "core/copy.h"
#include "core/payload.h"
#include "core/worker.h"
#include "data/mix.h"
#include "s3/metadata.h"
#include "s3/refusal.h"

/* For the end of a body whose length was not stated. */
#define FRAMING_SLACK_BYTES 1024

/* Up to this size, moving a body costs less than a second call to receive it. */
#define LARGEST_MOVED_BYTES (32 * 1024)

_Static_assert(HTTP_MAX_HEAD_BYTES + EXCHANGE_TEXT_BYTES <= SLOT_HEADROOM_BYTES, "a reply fits");

static void receive(struct exchange *exchange, size_t length, bool wait_for_all,
                    void (*done)(struct stream *, int64_t)) {
    exchange->connection->stream.done = done;
    stream_receive(&exchange->connection->stream, exchange->buffer + exchange->filled, length,
                   wait_for_all);
}

static void close_unless_reusable(struct exchange *exchange) {
    const struct http_body *body = &exchange->body;
    if (!body->complete || body->surplus || body->framing == FRAMED_BY_CLOSE ||
        exchange->head.closes || exchange->send_error || exchange->aborted)
        stream_close(&exchange->connection->stream);
}

static void reject(struct exchange *exchange, enum failure_cause cause, uint64_t offset) {
    struct failure failure = {.cause = cause, .offset = offset, .status = exchange->head.status};
    stream_close(&exchange->connection->stream);
    exchange_fail(exchange, failure, NEVER_RETRY);
}

/* Adds what was received to the body. Returns false if that has ended the exchange. */
static bool take_body(struct exchange *exchange, int64_t result) {
    if (!result && exchange->body.framing == FRAMED_BY_CLOSE && !exchange->aborted) {
        exchange->body.complete = true;
        return true;
    }
    if (result <= 0) {
        exchange_lose_connection(exchange, result);
        return false;
    }
    long bytes =
        http_decode_body(&exchange->body, exchange->buffer + exchange->filled, (size_t)result);
    if (bytes == HTTP_MALFORMED) {
        reject(exchange, FAILED_NOT_HTTP, 0);
        return false;
    }
    exchange->filled += (size_t)bytes;
    return true;
}

/* Payloads */

static void continue_payload(struct exchange *exchange);

static bool fills_host_array(const struct request *request) {
    return request->worker->plan->batch && !request->worker->plan->device;
}

/* Any other framing puts more on the wire than the array has room for. */
static bool lands_in_array(const struct exchange *exchange) {
    return fills_host_array(exchange->request) && exchange->body.framing == FRAMED_BY_LENGTH &&
           exchange->request->piece_bytes;
}

static void on_payload(struct stream *stream, int64_t result) {
    if (take_body(exchange_on(stream), result))
        continue_payload(exchange_on(stream));
}

static void on_delivered(struct request *request, bool ok) {
    struct exchange *exchange = exchange_of(request);
    if (!ok) {
        stream_close(&exchange->connection->stream);
        request_drop(request);
    } else if (payload_is_last(request)) {
        close_unless_reusable(exchange);
        exchange_succeed(exchange);
    } else {
        payload_advance_after_transfer(request);
        if (lands_in_array(exchange))
            request->piece = request->destination;
        exchange->buffer = request->piece;
        exchange->filled = 0;
        continue_payload(exchange);
    }
}

static void continue_payload(struct exchange *exchange) {
    struct request *request = exchange->request;
    const struct http_body *body = &exchange->body;
    bool last = payload_is_last(request), full = exchange->filled == request->piece_bytes;
    if (exchange->filled > request->piece_bytes) {
        reject(exchange, FAILED_TOO_LONG, request->offset + request->length);
    } else if (body->complete && !(full && last)) {
        if (body->framing == FRAMED_BY_CLOSE) /* no different from a broken connection */
            exchange_lose_connection(exchange, 0);
        else
            reject(exchange, FAILED_TOO_SHORT, request->piece_offset + exchange->filled);
    } else if (!full || (last && !body->complete)) {
        bool counted = body->framing == FRAMED_BY_LENGTH;
        size_t slack = last && !counted ? FRAMING_SLACK_BYTES : 0;
        receive(exchange, request->piece_bytes - exchange->filled + slack, counted, on_payload);
    } else {
        payload_deliver(request, on_delivered);
    }
}

static uint64_t digest_of(struct span text) {
    uint64_t digest = text.length, word;
    size_t at = 0;
    for (; at + sizeof word <= text.length; at += sizeof word) {
        memcpy(&word, text.start + at, sizeof word);
        digest = mix64(digest + word);
    }
    for (word = 0; at < text.length; at++)
        word = word << 8 | (uint8_t)text.start[at];
    return mix64(digest + word);
}

/* Ranges of two versions would add up to an object that never was. */
static bool is_same_version(struct request *request, struct span etag) {
    const struct object *object = request->object;
    if (request->length == object->size_bytes || !etag.length)
        return true;
    if (request->writer)
        return copy_source_is_unchanged(request, digest_of(etag));
    return queue_is_unchanged(&request->worker->shared->queues[object->target], object->index,
                              digest_of(etag));
}

/* Some servers, such as rclone, send a range with the status 200. */
static bool is_ranged(const struct http_head *head) {
    return head->status == 206 || (head->has_range && head->range_total);
}

/* The size of the whole object, if the reply gives it. */
static uint64_t stated_size(const struct http_head *head, uint64_t otherwise) {
    if (is_ranged(head))
        return head->has_range && head->range_total != UINT64_MAX ? head->range_total : otherwise;
    return head->framing == FRAMED_BY_LENGTH ? head->content_length : otherwise;
}

bool exchange_note_object(struct exchange *exchange, uint64_t size_bytes) {
    struct span etag = exchange->head.etag;
    enum failure_cause cause;
    if (batch_note_answer(exchange->request, size_bytes, etag.length ? digest_of(etag) : 0, &cause))
        return true;
    reject(exchange, cause, 0);
    return false;
}

/* Returns false if the reply has been dealt with, and is not to be read. */
static bool accept_for_item(struct exchange *exchange) {
    const struct item *item = item_of(exchange->request);
    struct http_head *head = &exchange->head;
    uint64_t size_bytes = stated_size(head, item->size_known ? item->source_bytes : UINT64_MAX);
    if (size_bytes == UINT64_MAX) { /* nothing is written until it is known to fit */
        stream_close(&exchange->connection->stream);
        exchange->operation = HEAD_OBJECT;
        exchange_start(exchange);
        return false;
    }
    /* The range may have reached past the end, and some servers repeat it as it was asked. */
    head->range_last = MIN(head->range_last, size_bytes - 1);
    return exchange_note_object(exchange, size_bytes);
}

/* Returns false, having dealt with the request, unless the reply offers just what was asked for. */
static bool accept_payload(struct exchange *exchange) {
    struct request *request = exchange->request;
    const struct http_head *head = &exchange->head;
    if (request->worker->plan->batch) {
        if (!accept_for_item(exchange))
            return false;
    } else if (!is_same_version(request, head->etag)) {
        reject(exchange, FAILED_CHANGED, 0);
        return false;
    }
    uint64_t size_bytes = request->object->size_bytes, stated_bytes = stated_size(head, size_bytes);
    bool ranged = is_ranged(head);
    if (stated_bytes != size_bytes) {
        reject(exchange, stated_bytes < size_bytes ? FAILED_TOO_SHORT : FAILED_TOO_LONG,
               MIN(stated_bytes, size_bytes));
        return false;
    }
    bool as_asked = !ranged ? request->length == size_bytes
                            : head->has_range && head->range_first == request->offset &&
                                  head->range_last == request->offset + request->length - 1 &&
                                  (head->framing != FRAMED_BY_LENGTH ||
                                   head->content_length == request->length);
    if (!as_asked)
        reject(exchange, FAILED_WRONG_RANGE, 0);
    return as_asked;
}

/* Other bodies: errors, and the answers of multipart uploads */

static bool is_space(uint8_t c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/* A server at work keeps the connection alive with any amount of white space. */
static void squeeze_spaces(struct exchange *exchange) {
    size_t kept = 0;
    for (size_t i = 0; i < exchange->filled; i++)
        if (!is_space(exchange->buffer[i]) || (kept && !is_space(exchange->buffer[kept - 1])))
            exchange->buffer[kept++] = exchange->buffer[i];
    exchange->filled = kept;
}

/* A proxy may close an idle connection with a 408 of its own, which has no S3 code. */
static void on_request_timeout(struct exchange *exchange) {
    if (exchange->reused && !exchange->aborted && !xml_element(exchange->text, "Code").start) {
        exchange->answered = false;
        exchange_lose_connection(exchange, 0);
    } else {
        refusal_report(exchange);
    }
}

static void continue_text(struct exchange *exchange);

static void on_text(struct stream *stream, int64_t result) {
    struct exchange *exchange = exchange_on(stream);
    /* An error's status counts even if its explanation is cut off. */
    if (result <= 0 && exchange->head.status >= 300) {
        exchange->text_cut_off = result || exchange->body.framing != FRAMED_BY_CLOSE;
        exchange->body.complete = exchange->head.closes = true;
        continue_text(exchange);
    } else if (take_body(exchange, result)) {
        continue_text(exchange);
    }
}

static void continue_text(struct exchange *exchange) {
    squeeze_spaces(exchange);
    if (!exchange->body.complete && exchange->filled < EXCHANGE_TEXT_BYTES) {
        receive(exchange, EXCHANGE_TEXT_BYTES - exchange->filled, false, on_text);
        return;
    }
    exchange->text = (struct span){(char *)exchange->buffer, exchange->filled};
    close_unless_reusable(exchange);
    if (exchange->head.status == 408)
        on_request_timeout(exchange);
    else
        exchange->replied(exchange);
}

/* Listings and the answers to batches pass through the slot, and only their summary is kept. */

static void on_bulk(struct stream *stream, int64_t result);

static void continue_bulk(struct exchange *exchange) {
    struct summary *summary = &exchange->bulk->summary;
    summary_read(summary, (char *)exchange->buffer, exchange->filled);
    exchange->buffer = exchange->request->slot;
    exchange->filled = 0;
    if (!exchange->body.complete && !summary->malformed) {
        receive(exchange, exchange->request->worker->plan->slot_bytes, false, on_bulk);
        return;
    }
    exchange->text = (struct span){(char *)exchange->buffer, 0};
    close_unless_reusable(exchange);
    exchange->replied(exchange);
}

static void on_bulk(struct stream *stream, int64_t result) {
    if (take_body(exchange_on(stream), result))
        continue_bulk(exchange_on(stream));
}

/* Heads */

/* A piece that is copied to a file starts where its slot does, as direct I/O needs. */
static bool must_be_aligned(const struct request *request) {
    return request->writer && request->writer->object->set->protocol->kind == PROTOCOL_FILE;
}

/* GCS decompresses a gzip-encoded object, and ignores Range, unless the client accepts gzip. */
static bool is_decompressed(const struct exchange *exchange) {
    const struct http_head *head = &exchange->head;
    return head->stored_as_gzip && !head->sent_as_gzip && head->status < 300 &&
           (exchange->operation == GET_OBJECT || exchange->operation == HEAD_OBJECT);
}

static void ask_for_stored_bytes(struct exchange *exchange) {
    exchange->client->asks_for_gzip = true;
    if (exchange->asked_for_gzip)
        reject(exchange, FAILED_DECOMPRESSED, 0);
    else if (exchange->aborted)
        exchange_lose_connection(exchange, 0);
    else
        exchange_resend(exchange);
}

static void begin_body(struct exchange *exchange, size_t head_bytes) {
    size_t arrived = exchange->filled - head_bytes;
    int status = exchange->head.status;
    bool payload = exchange->operation == GET_OBJECT && (status == 200 || status == 206);
    if (status < 300 && exchange->send_error) { /* it cannot have stored what it never got */
        exchange_lose_connection(exchange, exchange->send_error);
        return;
    }
    if (is_decompressed(exchange)) {
        ask_for_stored_bytes(exchange);
        return;
    }
    exchange->body = http_begin_body(&exchange->head, exchange->operation == HEAD_OBJECT);
    exchange->text_cut_off = false;
    exchange->buffer += head_bytes;
    exchange->filled = 0;
    if ((payload && !accept_payload(exchange)) ||
        (arrived && !take_body(exchange, (int64_t)arrived)))
        return;
    if (payload) {
        assert(!lands_in_array(exchange) || exchange->filled <= exchange->request->piece_bytes);
        if (must_be_aligned(exchange->request))
            exchange->buffer = memmove(exchange->request->slot, exchange->buffer, exchange->filled);
        else if (lands_in_array(exchange))
            exchange->buffer =
                memcpy(exchange->request->destination, exchange->buffer, exchange->filled);
        exchange->request->piece = exchange->buffer;
        continue_payload(exchange);
    } else if (status == 200 && exchange_is_bulk(exchange)) {
        summary_begin(&exchange->bulk->summary);
        continue_bulk(exchange);
    } else {
        continue_text(exchange);
    }
}

static void on_head(struct stream *stream, int64_t result);

static void receive_head(struct exchange *exchange) {
    const struct request *request = exchange->request;
    /* A payload of one piece may come with its head, in a single call. */
    size_t payload_bytes =
        exchange->operation == GET_OBJECT && payload_is_last(request) ? request->piece_bytes : 0;
    if (payload_bytes > LARGEST_MOVED_BYTES &&
        (must_be_aligned(request) || fills_host_array(request)))
        payload_bytes = 0;
    receive(exchange, HTTP_MAX_HEAD_BYTES + payload_bytes - exchange->filled, false, on_head);
}

static void on_head(struct stream *stream, int64_t result) {
    struct exchange *exchange = exchange_on(stream);
    if (result <= 0) {
        exchange_lose_connection(exchange, result);
        return;
    }
    if (!exchange->answered && exchange->operation == GET_OBJECT)
        exchange->request->first_byte_ns = exchange->request->worker->reaped_ns;
    exchange->answered = true;
    exchange->filled += (size_t)result;
    long head_bytes;
    while ((head_bytes =
                http_parse_head((char *)exchange->buffer, exchange->filled, &exchange->head)) > 0 &&
           exchange->head.status < 200) {
        exchange->filled -= (size_t)head_bytes;
        memmove(exchange->buffer, exchange->buffer + head_bytes, exchange->filled);
    }
    if (head_bytes == HTTP_MALFORMED)
        reject(exchange, FAILED_NOT_HTTP, 0);
    else if (head_bytes == HTTP_INCOMPLETE)
        receive_head(exchange);
    else
        begin_body(exchange, (size_t)head_bytes);
}

void exchange_receive_reply(struct exchange *exchange) {
    bool is_get = exchange->operation == GET_OBJECT;
    exchange->buffer = is_get ? exchange->request->slot : (uint8_t *)exchange->reply_space;
    exchange->filled = 0;
    receive_head(exchange);
}
