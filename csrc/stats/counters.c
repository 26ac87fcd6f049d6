#include "stats/counters.h"

const char *failure_name(enum failure_cause cause) {
    static const char *const names[] = {
        [FAILED_OPEN] = "open",
        [FAILED_ALLOCATE] = "allocate",
        [FAILED_READ] = "read",
        [FAILED_WRITE] = "write",
        [FAILED_TRUNCATE] = "truncate",
        [FAILED_SYNC] = "flush",
        [FAILED_CLOSE] = "close",
        [FAILED_TOO_SHORT] = "too-short",
        [FAILED_TOO_LONG] = "too-long",
        [FAILED_WRONG_BYTES] = "wrong-bytes",
        [FAILED_TIMEOUT] = "timeout",
        [FAILED_CONNECTION] = "connection",
        [FAILED_TLS] = "tls",
        [FAILED_CERTIFICATE] = "certificate",
        [FAILED_NOT_HTTP] = "not-http",
        [FAILED_WRONG_RANGE] = "wrong-range",
        [FAILED_REFUSED] = "refused",
        [FAILED_GPU] = "gpu",
        [FAILED_CHANGED] = "changed",
        [FAILED_CONFLICT] = "conflict",
        [FAILED_MARK] = "mark",
        [FAILED_RENAME] = "rename",
        [FAILED_TO_FIT] = "fit",
        [FAILED_DECOMPRESSED] = "decompressed",
        [FAILED_STAT] = "stat",
        [FAILED_LIST] = "list",
        [FAILED_DELETE] = "delete",
        [FAILED_WRONG_SIZE] = "wrong-size",
        [FAILED_WRONG_COUNT] = "wrong-count",
        [FAILED_ENDLESS] = "endless",
    };
    return names[cause];
}

void io_totals_merge(struct io_totals *into, const struct io_totals *other) {
    into->bytes += other->bytes;
    into->requests += other->requests;
    into->objects += other->objects;
    into->first_pass_objects += other->first_pass_objects;
    into->retries += other->retries;
    into->block_bytes += other->block_bytes;
    into->sampled_bytes += other->sampled_bytes;
    into->zero_bytes += other->zero_bytes;
    into->in_flight_ns += other->in_flight_ns;
    if (other->elapsed_ns > into->elapsed_ns)
        into->elapsed_ns = other->elapsed_ns;
}

static void count_by_kind(struct counters *counters, struct error_kind kind, uint64_t count) {
    for (unsigned i = 0; i < counters->kind_count; i++) {
        struct error_count *known = &counters->by_kind[i];
        if (known->kind.cause == kind.cause && known->kind.error_number == kind.error_number &&
            known->kind.status == kind.status) {
            known->count += count;
            return;
        }
    }
    if (counters->kind_count < ERROR_KINDS)
        counters->by_kind[counters->kind_count++] = (struct error_count){kind, count};
}

void counters_add_error(struct counters *counters, struct error_kind kind) {
    counters->errors++;
    count_by_kind(counters, kind, 1);
}

void counters_keep_failure(struct counters *counters, const struct failure *failure) {
    if (counters->failure_count < FAILURES_KEPT) {
        counters->failures[counters->failure_count++] = *failure;
        return;
    }
    bool has_halt = false;
    for (unsigned i = 0; i < FAILURES_KEPT; i++)
        has_halt |= counters->failures[i].halts;
    if (failure->halts && !has_halt)
        counters->failures[FAILURES_KEPT - 1] = *failure;
}

void counters_merge(struct counters *into, const struct counters *other) {
    for (unsigned i = 0; i < other->failure_count; i++)
        counters_keep_failure(into, &other->failures[i]);
    for (unsigned i = 0; i < other->kind_count; i++)
        count_by_kind(into, other->by_kind[i].kind, other->by_kind[i].count);
    into->errors += other->errors;
    into->skipped += other->skipped;
    into->opens += other->opens;
    into->resent += other->resent;
    into->abandoned += other->abandoned;
    into->unconfirmed_checksums += other->unconfirmed_checksums;
    into->throttled += other->throttled;
    into->later_pass_bytes += other->later_pass_bytes;
    into->making_ns += other->making_ns;
    histogram_merge(&into->latency, &other->latency);
    histogram_merge(&into->first_byte, &other->first_byte);
    timeline_merge(&into->timeline, &other->timeline, 0);
}
