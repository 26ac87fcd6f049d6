#include "s3/bucket.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include "net/tls.h"

#define COPY_STRING(array, string)                                                                 \
    ((size_t)snprintf(array, sizeof(array), "%s", string) < sizeof(array))

struct bucket *bucket_create(void) {
    struct bucket *bucket = calloc(1, sizeof *bucket);
    if (bucket)
        pthread_mutex_init(&bucket->lock, NULL);
    return bucket;
}

void bucket_destroy(struct bucket *bucket) {
    if (!bucket)
        return;
    tls_destroy_context(bucket->tls);
    free(bucket->servers);
    free(bucket);
}

bool credentials_set(struct credentials *credentials, const char *access_key,
                     const char *secret_key, const char *token) {
    return COPY_STRING(credentials->access_key, access_key) &&
           COPY_STRING(credentials->secret_key, secret_key) &&
           COPY_STRING(credentials->token, token);
}

bool server_set(struct server *server, unsigned number, const char *address, const char *port,
                const char *host, const char *name, const char *interface) {
    struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV}, *found;
    if (getaddrinfo(address, port, &numeric, &found))
        return false;
    memcpy(&server->address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    server->number = number;
    server->dropped = false;
    return COPY_STRING(server->host, host) && COPY_STRING(server->name, name) &&
           COPY_STRING(server->interface, interface);
}

bool bucket_update(struct bucket *bucket, const struct credentials *credentials,
                   const struct server *servers, unsigned server_count) {
    struct server *copy = server_count ? malloc(server_count * sizeof *copy) : NULL;
    if (!copy)
        return false;
    memcpy(copy, servers, server_count * sizeof *copy);
    pthread_mutex_lock(&bucket->lock);
    free(bucket->servers);
    bucket->servers = copy;
    bucket->server_count = server_count;
    bucket->credentials = *credentials;
    bucket->generation++;
    pthread_mutex_unlock(&bucket->lock);
    return true;
}

bool bucket_take_expiry(struct bucket *bucket) {
    return atomic_exchange(&bucket->credentials_expired, false);
}

const char *bucket_mark(const struct bucket *bucket, uint64_t object, char into[S3_MARK_BYTES]) {
    snprintf(into, S3_MARK_BYTES, "%s%016llx", bucket->headers[bucket->headers_creating - 1].value,
             (unsigned long long)bucket->marks[object]);
    return into;
}

void bucket_refresh_signer(struct bucket *bucket, struct signer *signer, unsigned *generation) {
    if (*generation != atomic_load_explicit(&bucket->generation, memory_order_relaxed)) {
        pthread_mutex_lock(&bucket->lock);
        *signer = (struct signer){.credentials = bucket->credentials,
                                  .region = bucket->region,
                                  .service = bucket->service};
        *generation = bucket->generation;
        pthread_mutex_unlock(&bucket->lock);
    }
    signer_set_time(signer, time(NULL));
}

static bool is_reached_by(const struct server *server, const char *interface) {
    return !interface || !strcmp(server->interface, interface);
}

void bucket_pick_server(struct bucket *bucket, unsigned connection, const char *interface,
                        bool skips_dropped, struct server *server) {
    pthread_mutex_lock(&bucket->lock);
    const struct server *all = bucket->servers;
    unsigned count = bucket->server_count, reached = 0, at = 0;
    assert(count);
    for (unsigned i = 0; interface && i < count; i++)
        reached += is_reached_by(&all[i], interface);
    if (reached) {
        for (unsigned earlier = connection % reached;
             !is_reached_by(&all[at], interface) || earlier; at++)
            earlier -= is_reached_by(&all[at], interface);
    } else {
        at = connection % count;
        interface = NULL;
    }
    for (unsigned tried = 0;
         skips_dropped && tried < count && (all[at].dropped || !is_reached_by(&all[at], interface));
         tried++)
        at = (at + 1) % count;
    *server = all[at];
    pthread_mutex_unlock(&bucket->lock);
}
