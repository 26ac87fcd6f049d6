/* One HTTP request and its reply, on behalf of a step of a request. */
#pragma once
#include "core/failure.h"
#include "s3/connections.h"

#define EXCHANGE_HEAD_BYTES (32 * 1024)
#define EXCHANGE_TEXT_BYTES 4096

enum operation { GET_OBJECT, PUT_OBJECT, CREATE_UPLOAD, UPLOAD_PART, COMPLETE_UPLOAD, HEAD_OBJECT };

/* A thread's means of talking to one bucket. */
struct client {
    struct connections *connections;
    struct signer signer;
    unsigned generation;
    bool asks_for_gzip; /* since the server decompressed an object; a proxy might else compress */
};

struct exchange {
    struct request *request;
    /* Set by the caller. */
    enum operation operation;
    struct client *client;
    const char *upload_id;
    struct span document; /* the body of a request that carries no payload */
    /* Called with any reply but a GET's payload, which ends the step by itself. */
    void (*replied)(struct exchange *exchange);

    struct http_head head;
    struct span text; /* the start of the reply's body, less runs of white space */
    bool text_cut_off;
    bool renewed_credentials, resent, asked_for_gzip;

    struct connection *connection; /* kept for retries, so that a dead server cannot hide */
    bool reused, aborted, answered;
    uint64_t moved_bytes_at_progress; /* the connection's, at the request's progress_ns */
    unsigned slow_timeouts;
    SHA256_CTX payload_hash; /* these two are of a payload of several pieces */
    uint64_t payload_crc;
    char checksum[CHECKSUM_TEXT_BYTES]; /* as it was sent */
    int64_t send_error;
    struct http_body body;
    uint8_t *buffer;
    size_t filled;
    char *request_head, *reply_space;
};

int exchange_init(struct exchange *exchange, struct request *request);
void exchange_destroy(struct exchange *exchange);

struct exchange *exchange_of(const struct request *request);

void exchange_start(struct exchange *exchange);
/* Gives the connection back, and ends the step well. */
void exchange_succeed(struct exchange *exchange);
void exchange_fail(struct exchange *exchange, struct failure failure, uint64_t retry_after_ns);

/* For a batch: takes the object's size, and its version from the reply. Returns false, having
 * failed the request, if the item cannot be read from it. */
bool exchange_note_object(struct exchange *exchange, uint64_t size_bytes);

/* Gives the connection back, if the exchange still has one. */
void exchange_release(struct exchange *exchange);
void exchange_cancel(struct exchange *exchange);
void exchange_check_stall(struct exchange *exchange);

/* Between the files of the exchange. */
struct span exchange_write_head(struct exchange *exchange);
void exchange_receive_reply(struct exchange *exchange);
/* Sends the request again on a new connection, which is no retry. */
void exchange_resend(struct exchange *exchange);
void exchange_lose_connection(struct exchange *exchange, int64_t result);

static inline bool exchange_sends_payload(const struct exchange *exchange) {
    return exchange->operation == PUT_OBJECT || exchange->operation == UPLOAD_PART;
}

static inline enum crc_kind exchange_checksum_kind(const struct exchange *exchange) {
    return exchange->client->connections->bucket->checksum;
}

static inline bool exchange_creates_copy(const struct exchange *exchange) {
    return exchange->request->reader &&
           (exchange->operation == PUT_OBJECT || exchange->operation == COMPLETE_UPLOAD);
}

static inline enum guard guard_of(const struct bucket *bucket, enum operation creating) {
    return creating == PUT_OBJECT ? bucket->put_guard : bucket->complete_guard;
}

/* The head of the reply to anything but a GET. */
static inline struct span exchange_reply_head(const struct exchange *exchange) {
    return (struct span){exchange->reply_space,
                         (size_t)(exchange->text.start - exchange->reply_space)};
}

static inline struct exchange *exchange_on(struct stream *stream) {
    return CONTAINER_OF(stream, struct connection, stream)->user;
}
