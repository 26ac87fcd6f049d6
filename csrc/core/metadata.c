#include "core/metadata.h"

#include "core/schedule.h"
#include "core/worker.h"

/* A store may send empty pages as it passes over deleted keys, but not for ever. */
#define MOST_EMPTY_PAGES 1000

/* The listing's last page is counted as any request is, when it leaves its object. */
static void end_listing(struct request *request, uint64_t entries) {
    request->worker->targets[request->object->target].totals.objects += entries;
    request_step_done(request);
}

static void read_next_page(struct request *request, uint64_t entries, uint64_t due_ns) {
    struct worker *worker = request->worker;
    worker->targets[request->object->target].totals.objects += entries;
    request->served_by = request->server;
    request_count(request);
    request_follow_up(request, due_ns);
}

void metadata_page_done(struct request *request, uint64_t entries, bool has_more) {
    struct worker *worker = request->worker;
    struct object *object = request->object;
    uint64_t expected = object->size_bytes;
    if (request->timed_out) {
        request_drop(request);
        return;
    }
    object->listed += entries;
    object->empty_pages = entries ? 0 : object->empty_pages + 1;
    struct failure failure = {.cause = FAILED_WRONG_COUNT, .offset = object->listed};
    if (object->listed > expected || (!has_more && object->listed < expected)) {
        request_step_failed(request, failure, NEVER_RETRY);
    } else if (object->empty_pages > MOST_EMPTY_PAGES) {
        failure.cause = FAILED_ENDLESS;
        request_step_failed(request, failure, NEVER_RETRY);
    } else if (!has_more || worker_halted(worker) || worker->now_ns >= worker->deadline_ns) {
        end_listing(request, entries);
    } else {
        uint64_t due_ns = schedule_follow_up(worker, 0);
        if (due_ns > worker->deadline_ns)
            end_listing(request, entries);
        else
            read_next_page(request, entries, due_ns);
    }
}
