#include "stats/counters.h"

const char *failure_name(const struct failure *failure) {
    static const char *const names[] = {
        [FAILED_OPEN] = "open",         [FAILED_ALLOCATE] = "allocate",
        [FAILED_READ] = "read",         [FAILED_WRITE] = "write",
        [FAILED_TRUNCATE] = "truncate", [FAILED_SYNC] = "flush",
        [FAILED_CLOSE] = "close",       [FAILED_TOO_SHORT] = "too-short",
        [FAILED_TOO_LONG] = "too-long", [FAILED_WRONG_BYTES] = "wrong-bytes",
        [FAILED_TIMEOUT] = "timeout",   [FAILED_CONNECTION] = "connection",
        [FAILED_TLS] = "tls",           [FAILED_CERTIFICATE] = "certificate",
        [FAILED_NOT_HTTP] = "not-http", [FAILED_WRONG_RANGE] = "wrong-range",
        [FAILED_REFUSED] = "refused",   [FAILED_GPU] = "gpu",
        [FAILED_CHANGED] = "changed",   [FAILED_CONFLICT] = "conflict",
        [FAILED_MARK] = "mark",         [FAILED_RENAME] = "rename",
        [FAILED_TO_FIT] = "fit",
    };
    return names[failure->cause];
}

void io_totals_merge(struct io_totals *into, const struct io_totals *other) {
    into->bytes += other->bytes;
    into->requests += other->requests;
    into->objects += other->objects;
    into->first_pass_objects += other->first_pass_objects;
    into->retries += other->retries;
    into->block_bytes += other->block_bytes;
    into->in_flight_ns += other->in_flight_ns;
    if (other->elapsed_ns > into->elapsed_ns)
        into->elapsed_ns = other->elapsed_ns;
}

void counters_add_failure(struct counters *counters, const struct failure *failure) {
    if (counters->errors < FAILURES_KEPT)
        counters->failures[counters->errors] = *failure;
    counters->errors++;
}

void counters_merge(struct counters *into, const struct counters *other) {
    for (uint64_t i = 0; i < other->errors && into->errors + i < FAILURES_KEPT; i++)
        into->failures[into->errors + i] = other->failures[i];
    into->errors += other->errors;
    into->opens += other->opens;
    into->resent += other->resent;
    into->abandoned += other->abandoned;
    into->throttled += other->throttled;
    into->later_pass_bytes += other->later_pass_bytes;
    into->making_ns += other->making_ns;
    histogram_merge(&into->latency, &other->latency);
    histogram_merge(&into->first_byte, &other->first_byte);
    timeline_merge(&into->timeline, &other->timeline);
}
