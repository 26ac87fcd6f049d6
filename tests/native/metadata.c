/* Stat, list and delete in the simulated world: its system calls, and the audit of their counts. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "world.h"

#define ENTRY_BYTES 24

/* Returns minus an errno, or 0 if the call is to succeed. */
static int draw_error(struct item *item, enum failure_cause cause) {
    if (fatal_fault_strikes())
        return -(int)ONE_OF(EIO, EACCES);
    if (lasting_fault_strikes(item, cause, false))
        return -EACCES;
    if (!transient_fault_strikes())
        return 0;
    item->store->failed_calls++;
    return -(int)ONE_OF(EAGAIN, EINTR, EBUSY, ETIMEDOUT);
}

uint64_t metadata_size_of(const struct item *item) {
    return item->size_bytes + fatal_fault_strikes();
}

int __wrap_statx(int folder_fd, const char *name, int flags, unsigned mask, struct statx *facts) {
    EXPECT(flags & AT_SYMLINK_NOFOLLOW);
    if (mask == STATX_TYPE) {
        EXPECT(descriptor_of(folder_fd)->kind == OF_LISTING);
        *facts = (struct statx){.stx_mode = *name == 'f' ? S_IFREG : S_IFDIR};
        return 0;
    }
    struct store *store = files_store_at(folder_fd);
    struct item *item = item_named(store, name);
    EXPECT(!(flags & AT_STATX_FORCE_SYNC) == !store->folder.remote);
    int error = draw_error(item, FAILED_STAT);
    if (!error)
        *facts = (struct statx){.stx_size = metadata_size_of(item)};
    item->served[0] += !error;
    return files_as_system_call(error);
}

int __wrap_getrusage(int who, struct rusage *usage) {
    *usage = (struct rusage){.ru_nvcsw = (long)below(2)};
    return 0;
}

int metadata_open_folder(struct store *store, const char *name, int flags) {
    EXPECT(flags & O_NOFOLLOW && flags & O_DIRECTORY);
    if (store->set->direction == PLAN_DELETE)
        return descriptor_open((struct descriptor){OF_SUBFOLDER, store->items});
    struct item *folder = item_named(store, name);
    return draw_error(folder, FAILED_LIST)
               ?: descriptor_open((struct descriptor){OF_LISTING, folder});
}

int __wrap_posix_fadvise(int fd, off_t offset, off_t length, int advice) {
    EXPECT(descriptor_of(fd)->item->store->folder.remote);
    return 0;
}

/* Returns how many entries a page from here has. A wrong listing ends early, or has one more. */
uint64_t metadata_draw_page(const struct item *folder, uint64_t position, uint64_t most,
                            bool *ends) {
    uint64_t left = folder->size_bytes - MIN(position, folder->size_bytes);
    uint64_t entries = below(most + 1);
    entries = MIN(left, entries);
    *ends = entries == left && one_in(2);
    if (!fatal_fault_strikes())
        return entries;
    *ends = true;
    return entries < left ? entries : entries + 1;
}

long __wrap_syscall(long number, int fd, uint8_t *buffer, size_t length) {
    EXPECT(number == SYS_getdents64);
    struct descriptor *listing = descriptor_of(fd);
    struct item *folder = listing->item;
    if (listing->has_ended)
        return 0;
    int error = draw_error(folder, FAILED_LIST);
    if (error)
        return files_as_system_call(error);
    uint64_t most = length / ENTRY_BYTES - 2;
    bool was_right = !world.must_fail;
    uint64_t entries = metadata_draw_page(folder, listing->position, most, &listing->has_ended);
    /* A run that stops after this page never learns that the next would have been missing. */
    if (was_right && world.must_fail && world.plan.duration_ns) {
        world.must_fail = false;
        world.may_fail = true;
    }
    listing->position += entries;
    folder->entries_served += entries;
    for (uint64_t i = 0; i <= entries; i++) { /* the last is a folder */
        struct dirent64 *entry = memset(buffer + i * ENTRY_BYTES, 0, ENTRY_BYTES);
        entry->d_reclen = ENTRY_BYTES;
        entry->d_type = folder->store->like_nfs ? DT_UNKNOWN : i < entries ? DT_REG : DT_DIR;
        entry->d_name[0] = i < entries ? 'f' : '.';
    }
    return (long)((entries + 1) * ENTRY_BYTES);
}

/* Returns whether it was there. */
bool metadata_delete(struct item *item) {
    EXPECT(item->store->set->direction == PLAN_DELETE);
    if (item->store->written) {
        struct item *written = &item->store->written->items[item->index];
        bool exists = written->final.exists;
        EXPECT(!exists || item_is_whole(written, &written->final));
        for (size_t i = 0; i < LENGTH(world.descriptors); i++)
            EXPECT(world.descriptors[i].kind != OF_FILE || world.descriptors[i].item != written);
        free(written->final.bytes.start);
        written->final = (struct content){0};
        return exists;
    }
    bool was_there = !item->deleted;
    item->deleted = true;
    return was_there;
}

int metadata_unlink(struct store *store, const char *name) {
    EXPECT(!strchr(name, '/'));
    struct item *item = item_named(store, name);
    int error = draw_error(item, FAILED_DELETE);
    if (error && (error != -ETIMEDOUT || one_in(2))) /* a timeout may hide that it worked */
        return error;
    bool was_there = metadata_delete(item);
    item->served[0] += !error;
    return error ?: was_there ? 0 : -ENOENT;
}

/* For the stores that a mix writes and deletes. It can always delete what was there at first. */
void metadata_audit_mix(const struct store *store, struct io_totals totals, bool finished) {
    const struct object_set *set = store->set;
    uint64_t served = 0;
    for (const struct item *item = store->items; item < store->items + store->count; item++)
        served += item->served[0];
    EXPECT(totals.objects == totals.requests && totals.requests <= served);
    if (!finished || world.plan.max_errors)
        return;
    EXPECT(totals.requests == served);
    if (!world.plan.duration_ns)
        EXPECT(served <= set->transfers &&
               served >= (store->written ? MIN(store->stocked, set->transfers) : set->transfers));
}

void metadata_audit(const struct store *store, struct io_totals totals, bool finished) {
    const struct object_set *set = store->set;
    bool lists = set->direction == PLAN_LIST, on_s3 = set->protocol->kind == PROTOCOL_S3;
    uint64_t served = 0, objects = 0, planned = 0;
    for (const struct item *item = store->items; item < store->items + store->count; item++) {
        served += item->served[0];
        objects += lists                         ? item->entries_served
                   : set->direction == PLAN_STAT ? item->served[0]
                                                 : item->deleted;
        planned += lists ? item->size_bytes : 1;
    }
    bool knows_requests = on_s3 || !lists; /* a page of a folder is the engine's own idea */
    EXPECT(!totals.bytes && totals.objects <= objects);
    EXPECT(!knows_requests || totals.requests <= served);
    if (!finished)
        return;
    EXPECT(on_s3 || totals.retries == store->failed_calls);
    EXPECT(!knows_requests || totals.requests == served);
    if (world.plan.max_errors && !world.plan.repeats_failures)
        return;
    EXPECT(totals.objects == objects);
    if (!world.plan.duration_ns)
        EXPECT(objects == (set->direction == PLAN_STAT ? set->transfers : planned));
}
