/* A TCP connection, plain or under TLS, that does one thing at a time. */
#pragma once
#include <netinet/in.h>
#include <openssl/types.h>
#include <sys/socket.h>

#include "io/io.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct tls_options {
    SSL_CTX *context; /* NULL for a plain connection */
    const char *server_name;
    size_t send_buffer_bytes, receive_buffer_bytes;
};

/* Results beside minus an errno. `problem` then says more. */
enum { STREAM_TLS_FAILED = -10000, STREAM_UNTRUSTED = -10001 };

struct stream {
    const struct io_engine *engine;
    struct io *io;
    /* Called once for each task: with the bytes received (0 at the end of the stream), 0 for a
     * connect or send that worked, or a negative result. It may be called before the task's own
     * function has returned. */
    void (*done)(struct stream *stream, int64_t result);
    const char *problem;

    struct io_file socket;
    struct io_op op, silent_send;
    bool sent_silently;
    union address address;
    enum { STREAM_IDLE, STREAM_CONNECTING, STREAM_SENDING, STREAM_RECEIVING } task;
    uint64_t active_ns;
    uint64_t wire_bytes; /* of the operations completed on this connection, both ways */

    struct iovec unsent[2];
    struct msghdr message;
    uint8_t *into;
    size_t wanted, received;
    bool wait_for_all;

    SSL *ssl;
    BIO *wire; /* the end of OpenSSL's buffers that faces the socket */
    bool send_failed;
    /* Of those received: what carried no data, and what has come since data last did. */
    uint64_t framing_bytes, undecoded_bytes;
};

/* Unless `interface` is empty, the connection sends and receives by that one alone. */
void stream_connect(struct stream *stream, const union address *address, const char *interface,
                    const struct tls_options *tls);
void stream_send(struct stream *stream, struct iovec first, struct iovec second);
/* Sends a short message with no completion of its own; a receive must follow at once. Returns
 * false, having sent nothing, if the engine or the connection cannot do that. */
bool stream_send_silently(struct stream *stream, struct iovec silent_send);
void stream_receive(struct stream *stream, uint8_t *into, size_t length, bool wait_for_all);

/* Makes the task in hand end soon, by an error or by the end of the stream. */
void stream_abort(struct stream *stream);
/* Only while idle. The stream may then connect again. */
void stream_close(struct stream *stream);

struct stream_activity {
    uint64_t moved_bytes, last_ns;
};

/* How many bytes have moved, and when the last did. It asks the kernel, which knows of those that
 * have not completed an operation yet, and of those that only wait in its buffer. */
struct stream_activity stream_activity(const struct stream *stream, uint64_t now_ns);

/* TLS's framing is left out, since it makes a trickle of single bytes over 20 times as large. */
static inline uint64_t stream_moved_bytes(const struct stream *stream) {
    return stream->wire_bytes - stream->framing_bytes;
}

static inline bool stream_is_open(const struct stream *stream) {
    return stream->socket.fd >= 0;
}

/* Between stream.c and tls.c. */
void stream_submit(struct stream *stream, enum io_kind kind, void (*done)(struct io_op *));
void stream_finish(struct stream *stream, int64_t result);
void stream_drop_sent(struct stream *stream, size_t bytes);
