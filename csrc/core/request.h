/* The life of a request, and the interface of the protocols that carry it out.
 *
 * A thread's first request to an object opens it, and the last one to finish closes it. Both
 * steps count in that request's latency. */
#pragma once
#include "core/queue.h"
#include "io/io.h"
#include "stats/counters.h"

struct session;
struct worker;

/* An object that is written has failed if it could not be created, or its source not be read. */
enum object_state { OBJECT_UNUSED, OBJECT_NEW, OBJECT_OPENING, OBJECT_OPEN, OBJECT_FAILED };

/* An object as one thread uses it, from its open to its close. */
struct object {
    const struct object_set *set;
    enum direction direction; /* the set's */
    enum object_state state;
    bool sealed;         /* no further request will join */
    bool is_replacement; /* of a training sample that failed: one request reads part after part */
    unsigned target, users;
    unsigned number; /* among the thread's objects, for the protocol's own state */
    uint64_t index, pass, size_bytes, parts, parts_done, parts_failed, first_offset;
    uint64_t pattern_origin;
    uint64_t listed, empty_pages;    /* of a listing: its entries so far, and such pages in a row */
    struct size_totals *size_totals; /* of its class, where sizes vary; else NULL */
    uint64_t version;                /* the source of a copy: as first seen; 0 until then */
    struct session *session;         /* whose chunk it is; or NULL */
    struct error_kind open_error;
    struct request *first_waiting, *last_waiting;
    struct object *next_unused;
};

enum request_step { STEP_IDLE, STEP_SCHEDULED, STEP_OPEN, STEP_TRANSFER, STEP_CLOSE, STEP_PAUSE };

/* Who has the request. These are bits, so that an assertion can name several. */
enum request_state {
    REQUEST_IDLE = 1,
    REQUEST_SCHEDULED = 2,        /* the loop, until it is due */
    REQUEST_AWAITING_OPEN = 4,    /* its object, which another request is opening */
    REQUEST_ISSUED = 8,           /* its protocol */
    REQUEST_BACKING_OFF = 16,     /* the loop, until its retry is due or its pause is over */
    REQUEST_AWAITING_DEVICE = 32, /* the GPU */
    REQUEST_AWAITING_READER = 64, /* the other half of a copy */
    REQUEST_BETWEEN_STEPS = REQUEST_SCHEDULED | REQUEST_AWAITING_OPEN | REQUEST_ISSUED,
};

/* Only a request with no operation in flight may move on, since that operation may use its slot. */
#define ASSERT_REQUEST_IS(request, states)                                                         \
    assert(((request)->state & (states)) && !(request)->has_io)
#define REQUEST_TRANSITION(request, from, to)                                                      \
    do {                                                                                           \
        ASSERT_REQUEST_IS(request, from);                                                          \
        FOR_ASSERTIONS((request)->state = (to));                                                   \
    } while (0)

struct request;
typedef void (*payload_callback)(struct request *request, bool ok);

struct request {
    struct worker *worker;
    struct object *object;
    enum request_step step;
    enum request_state state;   /* for assertions */
    unsigned number;            /* among the thread's requests, for the protocol's own state */
    unsigned retries;           /* of this step */
    unsigned server, served_by; /* the current step's server, and the transfer's */
    bool succeeded, failed, timed_out;
    bool has_io; /* for assertions: one of its operations is in flight */
    uint64_t offset, length, pass;

    /* A request streams through memory in pieces of one slot each. */
    uint8_t *slot, *piece;         /* a protocol may move the piece up within the slot's headroom */
    uint8_t *destination;          /* where the piece belongs in the destination; NULL for none */
    payload_callback after_device; /* set while a device has the piece */
    uint64_t piece_offset, piece_bytes;
    /* The pieces before the last count as progress at once, and join the run's timeline only if the
     * request succeeds. This is NULL where no request has several. */
    struct timeline *early_pieces;
    uint64_t early_bytes, early_since_ns;

    uint64_t due_ns, issued_ns;
    uint64_t first_byte_ns; /* 0 unless the protocol measures it */
    uint64_t progress_ns;   /* when the storage last answered; 0 while it has not been asked */
    uint64_t resume_ns;
    /* With streams, these two are in bytes: its position among the steps, and its length. */
    uint64_t training_step; /* the step that waits for it */
    uint64_t sample_units;  /* how much of a sample it reads: see samples.h */
    struct request *next;

    struct request *reader, *writer; /* in a copy, each has the other: see copy.h */
    payload_callback after_reader;

    /* These are used only after a failure. */
    unsigned retries_spent; /* those that count against the plan's */
    unsigned failures_in_a_row, paused_target;
    uint64_t failing_since_ns, pause_ns;
    bool owes_sample; /* its training step waits for another sample in place of this one */
};

enum protocol_kind {
    PROTOCOL_FILE,
    PROTOCOL_FILE_METADATA,
    PROTOCOL_S3,
    PROTOCOL_NULL,
    PROTOCOL_KINDS
};

/* A storage protocol. Each step ends, at once or later, in one call of request_step_done or
 * request_step_failed. Every open is followed by a close, even if the open failed. */
struct protocol {
    enum protocol_kind kind;
    int (*create)(struct worker *worker);
    void (*open)(struct request *request);
    void (*transfer)(struct request *request);
    void (*close)(struct request *request);
    /* A protocol whose I/O can be aborted has both of these; others have neither. `cancel` makes a
     * step end soon after a halt. `check_stall` decides what to do with one that has timed out. */
    void (*cancel)(struct request *request);
    void (*check_stall)(struct request *request);
    /* Optional. Releases what a step that has been dropped still holds. */
    void (*abandon)(struct request *request);
    void (*destroy)(struct worker *worker);
};

static inline bool request_writes(const struct request *request) {
    return request->object->direction == PLAN_WRITE;
}

/* For the loop. */
void request_prepare(struct request *request, struct object *object, uint64_t offset);
void request_issue(struct request *request);
void request_resume(struct request *request);
void request_drop(struct request *request);
void request_close_object(struct request *request, struct object *object);

/* For copies and listings. */
void request_begin_step(struct request *request, enum request_step step);
void request_count(struct request *request);

/* Sends a request again, for its next page or part, at `due_ns`. Count the last one first. */
void request_follow_up(struct request *request, uint64_t due_ns);

/* For failures. */
void request_back_off(struct request *request, uint64_t resume_ns);
/* Returns NULL where the target has no servers. */
struct io_totals *request_server_totals(const struct request *request, unsigned server);

/* For protocols, with those of failure.h. */
void request_step_done(struct request *request);
