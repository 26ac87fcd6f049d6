/* AWS Signature Version 4. */
#pragma once
#include <openssl/sha.h>
#include <time.h>

#include "http/reply.h"
#include "http/text.h"

#define SIGV4_HEX_BYTES (2 * SHA256_DIGEST_LENGTH + 1)

struct credentials {
    char access_key[256]; /* empty: send requests unsigned */
    char secret_key[256];
    char token[8192];
};

struct header {
    const char *name, *value; /* the name in lower case; the value trimmed */
};

struct signer {
    struct credentials credentials;
    const char *region, *service;
    time_t time;        /* set to 0 when the credentials change */
    char timestamp[17]; /* 20260101T000000Z */
    char scope[160];
    SHA256_CTX outer, inner;  /* the two halves of the day's HMAC, with the key already in them */
    SHA256_CTX inner_started; /* and with all that this second's strings to sign begin with */
};

struct signed_parts {
    const char *method;
    struct span path, query; /* encoded, and the query in order */
    struct header *headers;  /* sorted by signing */
    unsigned header_count;
    const char *payload_hash;
};

void signer_set_time(struct signer *signer, time_t now);

/* Appends the value of the Authorization header. */
void signer_authorise(const struct signer *signer, const struct signed_parts *parts,
                      struct text *out);

void sha256_finish_hex(SHA256_CTX *hash, char hex[SIGV4_HEX_BYTES]);
