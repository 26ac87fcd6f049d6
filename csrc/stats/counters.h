/* What a thread has counted. Threads count apart, and their counters are merged afterwards. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "stats/histogram.h"
#include "stats/timeline.h"

#define FAILURES_KEPT 8
#define ERROR_KINDS 32

enum failure_cause {
    FAILED_OPEN,
    FAILED_ALLOCATE,
    FAILED_READ,
    FAILED_WRITE,
    FAILED_TRUNCATE,
    FAILED_SYNC,
    FAILED_CLOSE,
    FAILED_TOO_SHORT,
    FAILED_TOO_LONG,
    FAILED_WRONG_BYTES,
    FAILED_TIMEOUT,
    FAILED_CONNECTION,
    FAILED_TLS,
    FAILED_CERTIFICATE,
    FAILED_NOT_HTTP,
    FAILED_WRONG_RANGE,
    FAILED_DECOMPRESSED, /* the server would not send the object as it is stored */
    FAILED_REFUSED,
    FAILED_GPU,
    FAILED_CHANGED, /* the object, while it was being read */
    FAILED_TO_FIT,  /* an item's range, in its source or in its array */
    /* Of metadata. */
    FAILED_STAT,
    FAILED_LIST,
    FAILED_DELETE,
    FAILED_WRONG_SIZE,  /* the offset is the size that was found */
    FAILED_WRONG_COUNT, /* of a listing; the offset is its count so far */
    FAILED_ENDLESS,     /* a listing has more, and no way to get there */
    /* Of copies. */
    FAILED_CONFLICT, /* something else has the name, or that of one of its folders */
    FAILED_MARK,
    FAILED_RENAME,
};

struct failure {
    enum failure_cause cause;
    int error_number;
    bool write;
    bool throttled; /* the server has asked for less load */
    bool halts;     /* the run cannot go on after it */
    unsigned target, server;
    uint64_t object, offset;
    int status; /* of HTTP */
    char code[64], request_id[64], detail[96];
    char message[400]; /* the server's own words, which may quote a secret */
};

/* What errors are counted by. */
struct error_kind {
    enum failure_cause cause;
    int error_number, status;
};

struct error_count {
    struct error_kind kind;
    uint64_t count;
};

/* The work that went to one target, or to one server. */
struct io_totals {
    uint64_t bytes, requests, objects;
    uint64_t first_pass_objects, retries;
    uint64_t block_bytes;               /* files: what was moved, in whole blocks of the device */
    uint64_t sampled_bytes, zero_bytes; /* what the samples stand for, and the blank ones */
    uint64_t in_flight_ns; /* the time of each request from issue to completion, summed */
    uint64_t elapsed_ns;   /* from the start to the last completion */
};

/* The work on the objects of one class of sizes. */
struct size_totals {
    uint64_t bytes, objects;
    struct histogram latency; /* its count is that of the requests */
};

struct counters {
    uint64_t opens; /* files or connections */
    uint64_t errors, throttled;
    uint64_t skipped; /* objects of a copy whose source could not be read; each is an error */
    uint64_t resent;  /* requests that met a closed connection, or had to ask for gzip */
    /* Writes and deletions that were sent whole and never answered, and may yet take effect. */
    uint64_t abandoned;
    uint64_t unconfirmed_checksums;
    uint64_t later_pass_bytes;
    uint64_t making_ns;
    unsigned failure_count, kind_count;
    struct failure failures[FAILURES_KEPT];  /* the first, and among them one that halted the run */
    struct error_count by_kind[ERROR_KINDS]; /* further kinds are only in `errors` */
    struct histogram latency, first_byte;
    struct timeline timeline;
    struct size_totals *by_size; /* a thread's, where sizes vary; these are merged apart */
};

static inline struct error_kind error_kind_of(const struct failure *failure) {
    return (struct error_kind){failure->cause, failure->error_number, failure->status};
}

const char *failure_name(enum failure_cause cause);
void io_totals_merge(struct io_totals *into, const struct io_totals *other);
void counters_add_error(struct counters *counters, struct error_kind kind);
void counters_keep_failure(struct counters *counters, const struct failure *failure);
void counters_merge(struct counters *into, const struct counters *other);
