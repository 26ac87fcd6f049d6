#include "core/copy.h"

#include "core/worker.h"
#include "core/zeros.h"

static struct object *source_of(const struct request *writer) {
    return writer->object + writer->worker->object_count;
}

static void start_reader(struct request *writer, enum request_step step, payload_callback then) {
    struct request *reader = writer->reader;
    REQUEST_TRANSITION(writer, REQUEST_ISSUED, REQUEST_AWAITING_READER);
    REQUEST_TRANSITION(reader, REQUEST_IDLE, REQUEST_SCHEDULED);
    reader->object = source_of(writer);
    reader->slot = reader->piece = step == STEP_TRANSFER ? writer->slot : NULL;
    reader->offset = reader->piece_offset = writer->piece_offset;
    reader->length = reader->piece_bytes = writer->piece_bytes;
    reader->due_ns = reader->issued_ns = writer->worker->now_ns;
    reader->first_byte_ns = 0;
    reader->failed = reader->timed_out = false;
    writer->after_reader = then;
    writer->progress_ns = 0; /* the wait is not the sink's doing */
    request_begin_step(reader, step);
}

void copy_reader_done(struct request *reader, bool ok) {
    struct request *writer = reader->writer;
    REQUEST_TRANSITION(reader, REQUEST_ISSUED, REQUEST_IDLE);
    REQUEST_TRANSITION(writer, REQUEST_AWAITING_READER, REQUEST_ISSUED);
    if (ok && reader->step == STEP_TRANSFER) {
        reader->served_by = reader->server;
        request_count(reader);
        if (reader->object->set->protocol->kind == PROTOCOL_FILE)
            zeros_sample(reader);
        writer->piece = reader->piece;
    }
    reader->step = STEP_IDLE;
    reader->progress_ns = 0;
    writer->progress_ns = writer->worker->now_ns;
    writer->after_reader(writer, ok);
}

void copy_fetch_piece(struct request *writer, payload_callback then) {
    start_reader(writer, STEP_TRANSFER, then);
}

static void on_source_opened(struct request *writer, bool ok) {
    if (ok)
        request_begin_step(writer, STEP_OPEN);
    else
        request_drop(writer);
}

static void on_source_closed(struct request *writer, bool ok) {
    (void)ok; /* a failure has halted the run, and the sink has to be closed in any case */
    request_begin_step(writer, STEP_CLOSE);
}

bool copy_source_goes_first(struct request *writer) {
    const struct object *copy = writer->object;
    struct object *source = source_of(writer);
    if (writer->step == STEP_OPEN && source->state == OBJECT_UNUSED) {
        *source = (struct object){
            .set = copy->set->source,
            .direction = PLAN_READ,
            .state = OBJECT_OPEN,
            .target = (unsigned)(copy->set->source - writer->worker->plan->sets),
            .number = source->number,
            .index = copy->index,
            .size_bytes = copy->size_bytes,
        };
        start_reader(writer, STEP_OPEN, on_source_opened);
        return true;
    }
    if (writer->step == STEP_CLOSE && source->state == OBJECT_OPEN) {
        source->state = OBJECT_UNUSED;
        writer->worker->targets[source->target].totals.objects += copy->parts_done == copy->parts;
        start_reader(writer, STEP_CLOSE, on_source_closed);
        return true;
    }
    return false;
}

bool copy_source_is_unchanged(struct request *reader, uint64_t version) {
    struct object *source = reader->object;
    if (!source->version)
        source->version = version;
    return source->version == version;
}

void copy_note_complete(const struct request *writer) {
    const struct object *copy = writer->object;
    __atomic_store_n(&copy->set->completed[copy->index], 1, __ATOMIC_RELAXED);
}
