/* Draws a plan, its objects and its faults from a seed. */
#include <stdio.h>

#include "core/stock.h"
#include "data/mix.h"
#include "s3/bucket.h"
#include "s3/s3.h"
#include "world.h"

static uint64_t draw_size(uint64_t request_bytes) {
    if (one_in(3))
        return (uint64_t)ONE_OF(0, 1, 4096, SLOT_BYTES, request_bytes, 2 * request_bytes);
    return below(request_bytes * (one_in(4) ? MOST_PARTS / 2 : 2));
}

static void keep_in_bucket(struct store *store) {
    struct bucket *bucket = store->set->location = bucket_create();
    struct credentials credentials;
    struct server servers[SERVERS] = {0};
    sprintf(store->path, "/%td/", store - world.stores);
    bucket->path = bucket->root_path = store->path;
    bucket->prefix = bucket->xml_prefix = "";
    bucket->region = "here";
    bucket->service = "s3";
    bucket->sign_payload = one_in(3);
    bucket->checksum = (enum crc_kind)below(CRC_KINDS);
    bucket->headers[bucket->headers_creating++] = (struct header){"x-amz-meta-by", "us"};
    for (unsigned i = 0; i < SERVERS; i++)
        EXPECT(server_set(&servers[i], i, "127.0.0.1", "9", "host", "host", ""));
    EXPECT(credentials_set(&credentials, "access", "secret", ""));
    EXPECT(bucket_update(bucket, &credentials, servers, SERVERS));
    store->set->protocol = &s3_protocol;
    world.plan.servers = SERVERS;
    world.plan.slot_headroom_bytes = SLOT_HEADROOM_BYTES;
}

static void keep_in_folder(struct store *store) {
    bool buffered = one_in(4);
    store->folder = (struct folder){
        .fd = files_folder_fd(store, false),
        .partial_fd = files_folder_fd(store, true),
        .block_bytes = buffered ? 1 : (uint64_t)ONE_OF(SECTOR_BYTES, 4096),
        .device_block_bytes = 4096,
        .sync_names = one_in(2),
        .buffered = buffered,
        .mtimes_ns = store->mtimes_ns,
    };
    store->of_another_owner = one_in(4);
    store->like_nfs = one_in(4);
    store->set->protocol = &file_protocol;
    store->set->location = &store->folder;
}

/* `like`: a store whose objects this one has too, or NULL. */
static struct store *add_store(enum direction direction, bool listed, const struct store *like) {
    struct store *store = &world.stores[world.plan.set_count];
    struct object_set *set = store->set = &world.sets[world.plan.set_count++];
    *set =
        (struct object_set){.seed = below(1 << 30), .folders = 3, .count = 1 + below(MOST_ITEMS)};
    set->request_bytes = (uint64_t)ONE_OF(4096, SLOT_BYTES, SLOT_BYTES + 4096, 3 * SLOT_BYTES);
    set->size_bytes = listed ? 0 : draw_size(set->request_bytes);
    if (like)
        *set = *like->set;
    set->direction = direction;
    store->count = set->total = set->count;
    set->transfers = set->count + (listed || one_in(2) ? 0 : below(2 * set->count));
    bool varies = listed || one_in(3);
    for (unsigned i = 0; i < set->count; i++) {
        store->sizes[i] = like     ? like->sizes[i]
                          : varies ? draw_size(set->request_bytes)
                                   : set->size_bytes;
        set->size_bytes = listed ? 0 : MAX(set->size_bytes, store->sizes[i]);
        store->items[i] = (struct item){store, i, store->sizes[i], .keeps_mtime = one_in(2)};
        sprintf(store->names + (store->name_starts[i] = 8 * i), "a/b/%u", i);
    }
    if (listed) {
        set->names = store->names;
        set->name_starts = store->name_starts;
        set->sizes = store->sizes;
    } else if (varies) {
        static const uint8_t one_class[MOST_ITEMS];
        set->cycle = (struct size_cycle){(unsigned)set->count, 1, store->sizes, NULL, one_class};
    }
    (one_in(2) ? keep_in_bucket : keep_in_folder)(store);
    return store;
}

static void draw_copy(unsigned targets) {
    for (unsigned i = 0; i < targets; i++)
        add_store(PLAN_WRITE, true, NULL);
    for (struct store *sink = world.stores; sink < world.stores + targets; sink++) {
        const struct store *source = add_store(PLAN_READ, true, sink);
        sink->set->source = source->set;
        sink->set->completed = sink->completed;
    }
    if (one_in(8)) {
        struct item *item = &world.stores->items[below(world.sets->count)];
        item->foreign = item->final.exists = true;
    }
}

static struct store *add_metadata_store(enum direction direction, const struct store *like) {
    bool listed = direction == PLAN_LIST || (direction == PLAN_STAT && one_in(3));
    struct store *store = add_store(direction, listed, like);
    struct object_set *set = store->set;
    bool on_s3 = set->protocol == &s3_protocol;
    set->request_bytes = 0;
    set->protocol = on_s3 ? &s3_protocol : &file_metadata_protocol;
    store->folder.remote = one_in(2);
    store->refuses_missing = one_in(2);
    for (unsigned i = 0; direction == PLAN_LIST && i < set->count; i++)
        store->items[i].size_bytes = store->sizes[i] = below(on_s3 ? 12 : 3000);
    if (direction == PLAN_DELETE) {
        set->batch = on_s3 && !like ? 1 + below(4) : 1;
        set->batched_objects = set->count;
        set->transfers = set->count = howmany(set->batched_objects, set->batch);
    }
    return store;
}

static void draw_metadata(unsigned targets) {
    enum direction direction = (enum direction)ONE_OF(PLAN_STAT, PLAN_LIST, PLAN_DELETE);
    for (unsigned i = 0; i < targets; i++)
        add_metadata_store(direction, NULL);
    world.plan.random = one_in(3);
    world.plan.duration_ns = one_in(3) ? 1 + below(5 * NS_PER_MS) : 0;
}

static void add_stock(void) {
    struct store *written = add_store(PLAN_WRITE, false, NULL);
    struct object_set *set = written->set;
    set->request_bytes = MAX(set->request_bytes, set->size_bytes);
    struct store *deleted = add_metadata_store(PLAN_DELETE, written);
    deleted->written = written;
    deleted->stocked = below(set->count + 1);
    deleted->set->transfers = below(deleted->stocked + set->transfers + 1);
    deleted->set->stock = set->stock = stock_create(set->count, deleted->stocked);
    for (struct item *item = written->items; item < written->items + deleted->stocked; item++) {
        bytes_resize(&item->final.bytes, item->size_bytes);
        item_read(item, item->final.bytes.start, 0, item->size_bytes);
        item->final.exists = true;
    }
}

static void draw_deleting_mix(unsigned targets) {
    struct plan *plan = &world.plan;
    for (unsigned i = 0; i < targets; i++)
        add_stock();
    if (targets == 1) {
        add_store(PLAN_READ, false, NULL);
        add_metadata_store(PLAN_STAT, NULL);
    }
    plan->shares[PLAN_READ] = plan->shares[PLAN_STAT] = targets == 1 ? 0.25 : 0;
    plan->shares[PLAN_WRITE] = (double)(1 + below(8)) / 20 * targets;
    plan->shares[PLAN_DELETE] = 0.5 * targets - plan->shares[PLAN_WRITE];
    plan->check = CHECK_EVERY_BYTE;
    plan->duration_ns = one_in(2) ? 1 + below(15 * NS_PER_MS) : 0;
}

static void draw_sessions(unsigned targets) {
    struct plan *plan = &world.plan;
    uint64_t fewest = MOST_ITEMS;
    for (unsigned i = 0; i < targets; i++) {
        uint64_t count = add_store(PLAN_READ, false, NULL)->count;
        fewest = MIN(fewest, count);
    }
    if (targets == 1)
        add_metadata_store(PLAN_STAT, world.stores);
    for (unsigned i = 0; i < targets; i++)
        add_store(PLAN_WRITE, false, NULL);
    uint64_t chunks = 1 + below(fewest * targets);
    world.kv_cache = (struct kv_cache){
        .sessions = 1 + (unsigned)below(4),
        .chunks = chunks,
        .stored_contexts = fewest * targets / chunks,
        .hits_per_million = (uint64_t)ONE_OF(0, 300000, 800000, 1000000),
        .zipf_exponent = one_in(2) ? 1.2 : 0,
    };
    plan->kv_cache = &world.kv_cache;
    plan->check = CHECK_EVERY_BYTE;
    plan->duration_ns = 1 + below(15 * NS_PER_MS);
}

static void draw_streams(void) {
    const struct plan *plan = &world.plan;
    if (!world.stores->sizes[0]) /* some object must have bytes */
        return;
    world.training.streams = plan->threads + (unsigned)below(plan->concurrency - plan->threads + 1);
    world.training.step_bytes = 1 + below(3 * world.stores->sizes[0]);
    world.training.ahead_bytes = 3 * SLOT_BYTES + below(SLOT_BYTES);
}

static void draw_work(void) {
    struct plan *plan = &world.plan;
    unsigned targets = 1 + (unsigned)below(2);
    if (world.workload == COPY || world.workload == METADATA) {
        (world.workload == COPY ? draw_copy : draw_metadata)(targets);
        return;
    }
    if (world.workload == DELETING_MIX || world.workload == KV_CACHE) {
        (world.workload == KV_CACHE ? draw_sessions : draw_deleting_mix)(targets);
        return;
    }
    bool listed = one_in(3);
    for (unsigned i = 0; i < targets && world.workload != PUT; i++)
        add_store(PLAN_READ, listed, NULL);
    for (unsigned i = 0; i < targets && (world.workload == PUT || world.workload == MIXED); i++)
        add_store(PLAN_WRITE, false, NULL);
    plan->check = listed ? CHECK_LENGTH : CHECK_EVERY_BYTE;
    plan->shares[PLAN_READ] = (double)(1 + below(9)) / 10;
    plan->shares[PLAN_WRITE] = 1 - plan->shares[PLAN_READ];
    plan->random = one_in(3);
    plan->keep_open = plan->random && one_in(2);
    plan->duration_ns = one_in(3) ? 1 + below(15 * NS_PER_MS) : 0;
    if (world.workload == GET && !plan->random && !plan->duration_ns && one_in(2))
        plan->partitions = plan->threads;
    if (world.workload != TRAINING)
        return;
    plan->training = &world.training;
    world.training = (struct training){
        .gpus = 1 + (unsigned)below(2),
        .batch = 1 + (unsigned)below(3),
        .step_ns = (uint64_t)ONE_OF(500000, 5 * NS_PER_MS, 150 * NS_PER_MS),
        .prefetch = (unsigned)below(3),
        .steps = plan->duration_ns ? 0 : 1 + below(6),
        .packed = one_in(2),
    };
    if (world.training.packed && one_in(2))
        draw_streams();
}

static void draw_placements(void) {
    const struct plan *plan = &world.plan;
    bool serve_all = world.workload == MIXED || world.workload == DELETING_MIX || plan->kv_cache ||
                     plan->partitions;
    bool apart = plan->threads > 1 && !serve_all && one_in(4);
    bool has_destination = world.workload != COPY && one_in(4);
    for (unsigned i = 0; i < plan->threads; i++) {
        struct thread_placement *placement = &world.placements[i];
        for (unsigned target = 0; target < MOST_STORES; target++)
            world.serves[i][target] = !apart || target % 2 == i % 2;
        placement->serves = world.serves[i];
        placement->destination_slots = has_destination ? plan->concurrency : 0;
        placement->destination_slot_bytes = SLOT_BYTES;
        placement->destination =
            has_destination ? malloc(placement->destination_slots * SLOT_BYTES) : NULL;
    }
}

static void draw_faults(void) {
    world.transient_faults_left = world.plan.retries = one_in(5) ? 0 : 1 + (unsigned)below(12);
    world.transient_fault_odds = (unsigned)ONE_OF(2, 8, 30);
    if (one_in(10)) {
        world.plan.retries = (unsigned)below(2);
        world.may_fail = true;
    }
    world.objects_change = one_in(5);
    world.until_fatal_fault = one_in(4) ? 1 + (unsigned)below(ONE_OF(10, 60)) : 0;
    world.until_halt = one_in(4) ? 1 + (unsigned)below(ONE_OF(30, 200, 800)) : 0;
}

void scenario_create(uint64_t seed) {
    memset(&world, 0, sizeof world);
    world.seed = seed;
    world.chance = mix64(seed);
    world.now_ns = NS_PER_SECOND;
    world.workload = (enum workload)(seed % WORKLOADS);
    world.silent_sends = seed / WORKLOADS % 2;
    struct plan *plan = &world.plan;
    *plan = (struct plan){.engine = &simulated_engine,
                          .sets = world.sets,
                          .placements = world.placements,
                          .slot_bytes = SLOT_BYTES,
                          .timeout_ns = TIMEOUT_NS};
    plan->threads = 1 + (unsigned)below(MOST_THREADS);
    plan->concurrency = plan->threads + (unsigned)below(6);
    plan->slots = plan->concurrency + (unsigned)below(3);
    plan->durable = one_in(2);
    plan->ns_per_request = one_in(5) ? 400000 : 0;
    draw_work();
    draw_placements();
    draw_faults();
    errors_draw();
}

void scenario_destroy(void) {
    for (struct store *store = world.stores; store < world.stores + world.plan.set_count; store++) {
        if (store->set->protocol == &s3_protocol)
            bucket_destroy(store->set->location);
        if (store->written)
            stock_destroy(store->set->stock);
        for (unsigned i = 0; i < store->set->count; i++) {
            free(store->items[i].final.bytes.start);
            free(store->items[i].partial.bytes.start);
        }
    }
    for (unsigned i = 0; i < world.upload_count; i++)
        free(world.uploads[i].content.bytes.start);
    for (unsigned i = 0; i < world.plan.threads; i++)
        free(world.placements[i].destination);
}
