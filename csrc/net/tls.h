/* TLS for a stream. OpenSSL works on buffers, which the stream's engine fills and drains. */
#pragma once
#include "net/stream.h"

/* Trusts the certificates in `ca_file`, or with NULL anyone. Returns NULL if it has none. */
SSL_CTX *tls_create_context(const char *ca_file);
void tls_destroy_context(SSL_CTX *context);

int tls_begin(struct stream *stream, const struct tls_options *options);
/* Takes the stream's task as far as it goes without waiting. */
void tls_advance(struct stream *stream);
void tls_end(struct stream *stream);
