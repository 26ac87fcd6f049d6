/* A simulated world around the real engine: its clock, its kernel, its files and its S3 server.
 * One thread runs at a time and all chance comes from one seed, so a schedule repeats exactly. */
#pragma once
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/run.h"
#include "file/file.h"
#include "stats/clock.h"

#define MOST_THREADS 3
#define MOST_STORES 4
#define MOST_ITEMS 10
#define MOST_PARTS 8
#define MOST_UPLOADS 4096
#define SERVERS 2
#define SLOT_BYTES 16384
#define SECTOR_BYTES 512
#define TIMEOUT_NS (500 * NS_PER_MS)

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define ONE_OF(...) ((int64_t[]){__VA_ARGS__}[below(LENGTH(((int64_t[]){__VA_ARGS__})))])
#define EXPECT(truth) ((truth) ? (void)0 : give_up(#truth, __FILE__, __LINE__))

struct bytes {
    uint8_t *start;
    size_t length;
};

struct content {
    struct bytes bytes;
    bool exists, flushed, marked;
};

/* One object. Those that are read have no content: their bytes are computed. */
struct item {
    struct store *store;
    unsigned index;
    uint64_t size_bytes;
    unsigned version, version_served;
    bool keeps_mtime;
    bool unreadable; /* as the source of a copy */
    bool foreign;    /* somebody else's, and in the way of a copy */
    bool deleted;
    uint64_t entries_served; /* of a folder that is listed, whose size is its count of entries */
    struct content final, partial;
    uint64_t served[MOST_PARTS]; /* how often the engine was told that this request is done */
};

/* The folder or bucket of one of the plan's sets. */
struct store {
    struct object_set *set;
    struct item items[MOST_ITEMS];
    struct store *written; /* whose objects a mix deletes through this one */
    uint64_t stocked;
    uint64_t count;       /* of items, where the set counts batches */
    bool refuses_missing; /* it answers a deletion of what is gone with NoSuchKey, as GCS does */
    struct folder folder;
    bool of_another_owner, like_nfs;
    char path[8], names[MOST_ITEMS * 8];
    uint64_t name_starts[MOST_ITEMS], sizes[MOST_ITEMS];
    int64_t mtimes_ns[MOST_ITEMS];
    uint8_t completed[MOST_ITEMS];
    uint64_t bytes_read, failed_calls;
};

struct upload {
    struct item *item;
    struct content content;
    bool id_told, completed, completion_told;
};

/* What the engine will know once it has the whole of a reply. */
struct news {
    struct item *item;
    uint64_t offset;
    unsigned version;
    bool *told;
    uint64_t entries; /* on a page of a listing */
};

/* The server's end of a connection. */
struct peer {
    struct bytes request, reply;
    size_t reply_taken;
    bool silent, trickles, hung_up, reset, shut_down, ends_by_close, completes_upload;
    struct news news;
};

struct descriptor {
    enum { UNUSED, OF_FILE, OF_SUBFOLDER, OF_LISTING, OF_SOCKET } kind;
    struct item *item;
    struct content *content;
    int flags;
    uint64_t position; /* of a listing */
    bool has_ended;
    struct peer peer;
};

/* Faults that no retry cures, and that the plan's max_errors allows for. */
struct lasting_faults {
    unsigned left, odds;
    bool of_closes;
    uint64_t fewest[FAILED_RENAME + 1], most[FAILED_RENAME + 1]; /* the errors due, by cause */
    uint64_t closes, unreadable;
};

/* A time in which the server throttles every request. */
struct storm {
    uint64_t start_ns, length_ns, refusals;
};

enum workload { GET, PUT, MIXED, TRAINING, COPY, METADATA, DELETING_MIX, KV_CACHE, WORKLOADS };

extern struct world {
    uint64_t seed, chance, now_ns;
    bool silent_sends;
    enum workload workload;
    struct plan plan;
    struct training training;
    struct kv_cache kv_cache;
    struct object_set sets[MOST_STORES];
    struct store stores[MOST_STORES];
    struct thread_placement placements[MOST_THREADS];
    uint8_t serves[MOST_THREADS][MOST_STORES];
    struct run *run; /* once it has started */

    unsigned transient_faults_left, transient_fault_odds; /* faults that a retry cures */
    unsigned until_fatal_fault, until_halt;               /* countdowns; 0 for never */
    struct lasting_faults lasting;
    struct storm storm;
    bool objects_change;
    bool is_prompt; /* no operation takes a good part of a timeout */
    bool halted, must_fail, may_fail;
    uint64_t operations;

    struct descriptor descriptors[256];
    struct upload uploads[MOST_UPLOADS];
    unsigned upload_count;
} world;

/* world.c */
_Noreturn void give_up(const char *expected, const char *file, int line);
uint64_t below(uint64_t limit);
bool one_in(unsigned odds);
bool transient_fault_strikes(void);
bool fatal_fault_strikes(void);
void perhaps_halt(void);
void bytes_put(struct bytes *bytes, size_t offset, const void *data, size_t length);
void bytes_resize(struct bytes *bytes, size_t length);
struct item *item_named(struct store *store, const char *name);
uint64_t item_parts(const struct item *item);
uint64_t item_part_bytes(const struct item *item, uint64_t part);
void item_read(struct item *item, uint8_t *into, uint64_t offset, uint64_t length);
bool item_is_whole(const struct item *item, const struct content *content);
void item_store(struct item *item, struct content *content);
int descriptor_open(struct descriptor descriptor);
struct descriptor *descriptor_of(int fd);
void descriptor_close(int fd);

/* errors.c */
void errors_draw(void);
bool lasting_fault_strikes(struct item *item, enum failure_cause cause, bool opens);
bool closing_fault_strikes(enum failure_cause cause);
bool storm_strikes(void);
void errors_audit(const struct run *run, const struct counters *counters, bool finished);

/* engine.c */
extern const struct io_engine simulated_engine;
bool engine_is_using(int fd);

/* files.c, sockets.c, server.c */
int files_folder_fd(const struct store *store, bool partial);
struct store *files_store_at(int folder_fd);
int files_as_system_call(int result);
int64_t files_perform(struct io_op *op);
bool sockets_trickle(const struct io_op *op);
bool sockets_ready(const struct io_op *op);
void sockets_send_silently(const struct io_op *op);
int64_t sockets_perform(struct io_op *op);
void server_consider(struct peer *peer);

/* metadata.c */
int metadata_open_folder(struct store *store, const char *name, int flags);
int metadata_unlink(struct store *store, const char *name);
uint64_t metadata_draw_page(const struct item *folder, uint64_t position, uint64_t most,
                            bool *ends);
uint64_t metadata_size_of(const struct item *item);
bool metadata_delete(struct item *item);
void metadata_audit_mix(const struct store *store, struct io_totals totals, bool finished);
void metadata_audit(const struct store *store, struct io_totals totals, bool finished);

/* scenario.c, audit.c */
void scenario_create(uint64_t seed);
void scenario_destroy(void);
/* Returns the run's errors. */
uint64_t audit_run(struct run *run);
void audit_remains(void);
