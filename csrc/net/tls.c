#include "net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

SSL_CTX *tls_create_context(const char *ca_file) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    struct stat status;
    bool is_folder = ca_file && !stat(ca_file, &status) && S_ISDIR(status.st_mode);
    if (!context || (ca_file && !(is_folder ? SSL_CTX_load_verify_dir
                                            : SSL_CTX_load_verify_file)(context, ca_file))) {
        SSL_CTX_free(context);
        ERR_clear_error();
        return NULL;
    }
    SSL_CTX_set_verify(context, ca_file ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_ciphersuites(/* the cheapest first */
                             context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_"
                                      "POLY1305_SHA256");
    return context;
}

void tls_destroy_context(SSL_CTX *context) {
    SSL_CTX_free(context);
}

static bool expect_name(SSL *ssl, const char *name) {
    /* An address is checked against the certificate as one, and is never sent as a server name. */
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name))
        return true;
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, name) && SSL_set1_host(ssl, name);
}

int tls_begin(struct stream *stream, const struct tls_options *options) {
    BIO *inner;
    bool ready = (stream->ssl = SSL_new(options->context)) &&
                 expect_name(stream->ssl, options->server_name) &&
                 BIO_new_bio_pair(&inner, options->send_buffer_bytes, &stream->wire,
                                  options->receive_buffer_bytes);
    ERR_clear_error();
    if (!ready)
        return -ENOMEM;
    SSL_set_bio(stream->ssl, inner, inner);
    SSL_set_connect_state(stream->ssl);
    stream->send_failed = false;
    return 0;
}

void tls_end(struct stream *stream) {
    SSL_free(stream->ssl);
    BIO_free(stream->wire);
    stream->ssl = NULL;
    stream->wire = NULL;
}

/* Returns SSL_ERROR_NONE when OpenSSL has done its part of the task. */
static int attempt(struct stream *stream) {
    SSL *ssl = stream->ssl;
    int status = 1;
    size_t bytes;
    if (stream->task == STREAM_CONNECTING)
        status = SSL_do_handshake(ssl);
    while (stream->task == STREAM_SENDING && stream->unsent[0].iov_len &&
           (status = SSL_write_ex(ssl, stream->unsent[0].iov_base, stream->unsent[0].iov_len,
                                  &bytes)) > 0)
        stream_drop_sent(stream, bytes);
    while (stream->task == STREAM_RECEIVING && stream->received < stream->wanted &&
           (status = SSL_read_ex(ssl, stream->into + stream->received,
                                 stream->wanted - stream->received, &bytes)) > 0) {
        stream->received += bytes;
        stream->framing_bytes += stream->undecoded_bytes - bytes;
        stream->undecoded_bytes = 0;
    }
    return status > 0 ? SSL_ERROR_NONE : SSL_get_error(ssl, status);
}

/* Bytes that did arrive are delivered first. The next task then meets the same end. */
static void finish(struct stream *stream, int64_t result) {
    if (stream->task == STREAM_RECEIVING && stream->received)
        result = (int64_t)stream->received;
    stream_finish(stream, result);
}

static void finish_at_end_of_stream(struct stream *stream) {
    finish(stream, stream->task == STREAM_RECEIVING ? 0 : -ECONNRESET);
}

static void on_wire_sent(struct io_op *op) {
    struct stream *stream = CONTAINER_OF(op, struct stream, op);
    if (op->result < 0) {
        stream->send_failed = true; /* a reply may be waiting all the same */
        finish(stream, op->result);
        return;
    }
    stream->wire_bytes += (uint64_t)op->result;
    BIO_nread(stream->wire, &(char *){NULL}, (int)op->result);
    tls_advance(stream);
}

static void on_wire_received(struct io_op *op) {
    struct stream *stream = CONTAINER_OF(op, struct stream, op);
    if (op->result < 0) {
        finish(stream, op->result);
    } else if (!op->result) {
        finish_at_end_of_stream(stream);
    } else {
        stream->wire_bytes += (uint64_t)op->result;
        stream->undecoded_bytes += (uint64_t)op->result;
        BIO_nwrite(stream->wire, &(char *){NULL}, (int)op->result);
        tls_advance(stream);
    }
}

static void fail(struct stream *stream) {
    long verify_result = SSL_get_verify_result(stream->ssl);
    bool untrusted =
        verify_result != X509_V_OK && SSL_get_verify_mode(stream->ssl) == SSL_VERIFY_PEER;
    stream->problem = untrusted ? X509_verify_cert_error_string(verify_result)
                                : ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    finish(stream, untrusted ? STREAM_UNTRUSTED : STREAM_TLS_FAILED);
}

void tls_advance(struct stream *stream) {
    int state = attempt(stream);
    char *bytes;
    if (state == SSL_ERROR_ZERO_RETURN) {
        finish_at_end_of_stream(stream);
    } else if (state && state != SSL_ERROR_WANT_READ && state != SSL_ERROR_WANT_WRITE) {
        fail(stream);
    } else if (!stream->send_failed && BIO_ctrl_pending(stream->wire)) {
        stream->op.length = (uint64_t)BIO_nread0(stream->wire, &bytes);
        stream->op.buffer = (uint8_t *)bytes;
        stream_submit(stream, IO_SEND, on_wire_sent);
    } else if (state == SSL_ERROR_WANT_WRITE) {
        finish(stream, -EPIPE);
    } else if (!state ||
               (stream->task == STREAM_RECEIVING && stream->received && !stream->wait_for_all)) {
        finish(stream, 0);
    } else {
        stream->op.length = (uint64_t)BIO_nwrite0(stream->wire, &bytes);
        stream->op.buffer = (uint8_t *)bytes;
        stream_submit(stream, IO_RECEIVE, on_wire_received);
    }
}
