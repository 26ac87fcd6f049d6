/* Where a target's objects are in S3: an object_set's location, shared by all threads. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "core/plan.h"
#include "net/stream.h"
#include "s3/checksum.h"
#include "s3/sigv4.h"

#define S3_MAX_USER_HEADERS 17 /* those of --header, and that of --requester-pays */
#define S3_MARK_BYTES 64

/* One address of one endpoint, as it is reached by one network interface. */
struct server {
    union address address;
    unsigned number;                      /* under which its work is counted, below plan->servers */
    bool dropped;                         /* DNS gave it a while ago, and no longer does */
    char host[272];                       /* sent and signed, whichever address was dialled */
    char name[256];                       /* expected in its certificate */
    char interface[INTERFACE_NAME_BYTES]; /* empty for the one that the routes choose */
};

/* How a write keeps a copy from replacing an object: by If-None-Match, or by a HEAD before it. */
enum guard { GUARD_BY_HEADER, GUARD_BY_BOTH, GUARD_BY_HEAD };

struct bucket {
    const char *path; /* encoded; an object's name is appended to it */
    const char *region, *service, *token_header;
    SSL_CTX *tls;
    bool sign_payload;
    enum crc_kind checksum; /* that goes with each upload */
    /* The user's headers: the first few go with every request, all with those that create. */
    struct header headers[S3_MAX_USER_HEADERS];
    unsigned headers_always, headers_creating;
    /* For copies: each object's number here is appended in hex to the last header's value. */
    const int64_t *marks;
    enum guard put_guard, complete_guard;

    /* The caller replaces these during a run. */
    pthread_mutex_t lock;
    atomic_uint generation;
    struct credentials credentials;
    struct server *servers;
    unsigned server_count;
    atomic_bool credentials_expired;
};

struct bucket *bucket_create(void);
void bucket_destroy(struct bucket *bucket);

/* These return false for what is too long, or is no address. */
bool credentials_set(struct credentials *credentials, const char *access_key,
                     const char *secret_key, const char *token);
bool server_set(struct server *server, unsigned number, const char *address, const char *port,
                const char *host, const char *name, const char *interface);

/* Copies both, and changes them as one. */
bool bucket_update(struct bucket *bucket, const struct credentials *credentials,
                   const struct server *servers, unsigned server_count);
/* Whether a server has called the credentials expired since this was last asked. */
bool bucket_take_expiry(struct bucket *bucket);

/* For workers. */
/* Returns the value of the last header for one object of a bucket that has marks. */
const char *bucket_mark(const struct bucket *bucket, uint64_t object, char into[S3_MARK_BYTES]);
void bucket_refresh_signer(struct bucket *bucket, struct signer *signer, unsigned *generation);
/* Picks among the servers that `interface` reaches, or among all if it is NULL or reaches none. */
void bucket_pick_server(struct bucket *bucket, unsigned connection, const char *interface,
                        bool skips_dropped, struct server *server);
