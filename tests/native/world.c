/* Chance, the objects' true bytes, and the table of descriptors. */
#include "world.h"

#include <inttypes.h>
#include <stdio.h>

#include "data/mix.h"
#include "data/pattern.h"

#define FIRST_FD 1000

struct world world;

void give_up(const char *expected, const char *file, int line) {
    fprintf(stderr, "schedule %" PRIu64 ": %s:%d: expected %s\n", world.seed, file, line, expected);
    _Exit(1);
}

uint64_t below(uint64_t limit) {
    return mix64(++world.chance) % limit;
}

bool one_in(unsigned odds) {
    return !below(odds);
}

bool transient_fault_strikes(void) {
    bool strikes = world.transient_faults_left && one_in(world.transient_fault_odds);
    world.transient_faults_left -= strikes;
    return strikes;
}

bool fatal_fault_strikes(void) {
    if (!world.until_fatal_fault || --world.until_fatal_fault)
        return false;
    world.must_fail = true;
    world.transient_faults_left = 0; /* one could swallow the bad news */
    return true;
}

void perhaps_halt(void) {
    if (world.run && world.until_halt && !--world.until_halt) {
        world.halted = true;
        run_halt(world.run);
    }
}

void bytes_resize(struct bytes *bytes, size_t length) {
    bytes->start = realloc(bytes->start, length + 1);
    if (length > bytes->length)
        memset(bytes->start + bytes->length, 0, length - bytes->length);
    bytes->start[bytes->length = length] = '\0';
}

void bytes_put(struct bytes *bytes, size_t offset, const void *data, size_t length) {
    if (!bytes->start || offset + length > bytes->length)
        bytes_resize(bytes, offset + length);
    if (length)
        memcpy(bytes->start + offset, data, length);
}

/* Every kind of name ends in the object's number. */
struct item *item_named(struct store *store, const char *name) {
    size_t start = strlen(name);
    while (start && name[start - 1] != '/' && name[start - 1] != '-')
        start--;
    unsigned long index = strtoul(name + start, NULL, 10);
    EXPECT(index < store->set->count);
    return &store->items[index];
}

uint64_t item_parts(const struct item *item) {
    return MAX(1, howmany(item->size_bytes, item->store->set->request_bytes));
}

uint64_t item_part_bytes(const struct item *item, uint64_t part) {
    uint64_t request_bytes = item->store->set->request_bytes;
    return MIN(request_bytes, item->size_bytes - part * request_bytes);
}

static uint64_t origin_of(const struct item *item, unsigned version) {
    const struct object_set *set = item->store->set;
    return pattern_origin(set->seed + (version << 20), item->index,
                          set->cycle.length ? set->size_bytes : item->size_bytes);
}

void item_read(struct item *item, uint8_t *into, uint64_t offset, uint64_t length) {
    bool is_checked = world.plan.check == CHECK_EVERY_BYTE;
    if (item->store->set->names && !item->version && world.objects_change && one_in(6)) {
        /* It is replaced by one of the same size, which only some readers can notice. */
        world.may_fail = true;
        item->version = 1;
    }
    pattern_make(into, length, origin_of(item, item->version), offset);
    if (is_checked && length && fatal_fault_strikes())
        into[below(length)] ^= 1;
    item->store->bytes_read += length;
}

bool item_is_whole(const struct item *item, const struct content *content) {
    const struct bytes *bytes = &content->bytes;
    if (!content->exists || bytes->length != item->size_bytes)
        return false;
    for (unsigned version = 0; version < 2; version++)
        if (pattern_check(bytes->start, bytes->length, origin_of(item, version), 0) ==
            bytes->length)
            return true;
    return false;
}

/* Gives content its final name, all at once. */
void item_store(struct item *item, struct content *content) {
    EXPECT(item_is_whole(item, content));
    EXPECT(!item->final.exists || world.workload != COPY);
    free(item->final.bytes.start);
    item->final = *content;
    *content = (struct content){0};
}

/* The lowest number is used again, as by the kernel, so that a stale one does harm. */
int descriptor_open(struct descriptor descriptor) {
    unsigned index = 0;
    while (world.descriptors[index].kind != UNUSED)
        EXPECT(++index < LENGTH(world.descriptors));
    world.descriptors[index] = descriptor;
    return FIRST_FD + (int)index;
}

struct descriptor *descriptor_of(int fd) {
    EXPECT(fd >= FIRST_FD && world.descriptors[fd - FIRST_FD].kind != UNUSED);
    return &world.descriptors[fd - FIRST_FD];
}

void descriptor_close(int fd) {
    struct descriptor *descriptor = descriptor_of(fd);
    EXPECT(!engine_is_using(fd));
    free(descriptor->peer.request.start);
    free(descriptor->peer.reply.start);
    *descriptor = (struct descriptor){0};
}
