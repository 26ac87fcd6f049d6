/* The simulated filesystem: the engine's operations, and the system calls that it makes itself. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "world.h"

#define FIRST_FOLDER_FD 100

int files_folder_fd(const struct store *store, bool partial) {
    return FIRST_FOLDER_FD + 2 * (int)(store - world.stores) + partial;
}

struct store *files_store_at(int folder_fd) {
    EXPECT(folder_fd >= FIRST_FOLDER_FD && folder_fd < FIRST_FOLDER_FD + 2 * MOST_STORES);
    return &world.stores[(folder_fd - FIRST_FOLDER_FD) / 2];
}

static int64_t transient_error(struct store *store) {
    store->failed_calls++;
    return -ONE_OF(EAGAIN, EINTR, EBUSY, ETIMEDOUT);
}

static int64_t open_file(const struct io_op *op) {
    struct store *store = files_store_at(op->folder_fd);
    struct item *item = item_named(store, op->path);
    bool writes = store->set->direction == PLAN_WRITE;
    struct content *content = store->set->source ? &item->partial : &item->final;
    EXPECT((op->open_flags & O_ACCMODE) == (writes ? O_WRONLY : O_RDONLY));
    EXPECT(op->folder_fd == files_folder_fd(store, store->set->source));
    if (store->of_another_owner && op->open_flags & O_NOATIME)
        return -EPERM;
    if (fatal_fault_strikes())
        return -ONE_OF(ENOENT, EMFILE, EACCES);
    if (lasting_fault_strikes(item, FAILED_OPEN, true))
        return -EACCES;
    if (transient_fault_strikes())
        return transient_error(store);
    if (content->exists && op->open_flags & O_EXCL)
        return -EEXIST;
    content->exists |= writes;
    item->served[0] += writes && !item->size_bytes;
    return descriptor_open((struct descriptor){OF_FILE, item, content, op->open_flags});
}

static int64_t transfer(const struct io_op *op, struct descriptor *file) {
    struct item *item = file->item;
    uint64_t unit = file->flags & O_DIRECT ? SECTOR_BYTES : 1, bytes = op->length;
    EXPECT(bytes && ((uintptr_t)op->buffer | op->offset | bytes) % unit == 0);
    EXPECT(op->offset < MAX(item->size_bytes, 1));
    if (fatal_fault_strikes())
        return item->size_bytes ? -ONE_OF(EIO, ENOSPC, 0) : -EIO;
    if (!world.lasting.of_closes &&
        lasting_fault_strikes(item, op->kind == IO_READ ? FAILED_READ : FAILED_WRITE, false))
        return -EACCES;
    if (transient_fault_strikes())
        return transient_error(item->store);
    if (op->kind == IO_READ)
        bytes = MIN(bytes, item->size_bytes - op->offset);
    if (bytes > unit && one_in(4))
        bytes = unit * (1 + below((bytes - 1) / unit));
    if (op->kind == IO_READ) {
        item_read(item, op->buffer, op->offset, bytes);
    } else {
        bytes_put(&file->content->bytes, op->offset, op->buffer, bytes);
        file->content->flushed = false;
    }
    uint64_t request_bytes = item->store->set->request_bytes, part = op->offset / request_bytes;
    item->served[part] += op->offset + bytes >= part * request_bytes + item_part_bytes(item, part);
    return (int64_t)bytes;
}

static int resize(int fd, uint64_t length) {
    if (fatal_fault_strikes())
        return -ENOSPC;
    bytes_resize(&descriptor_of(fd)->content->bytes, length);
    descriptor_of(fd)->content->flushed = false;
    return 0;
}

static int flush(int fd) {
    if (fatal_fault_strikes() || closing_fault_strikes(FAILED_SYNC))
        return -EIO;
    descriptor_of(fd)->content->flushed = true;
    return 0;
}

static int close_any(int fd) {
    bool is_file = descriptor_of(fd)->kind == OF_FILE;
    descriptor_close(fd);
    return is_file && (fatal_fault_strikes() || closing_fault_strikes(FAILED_CLOSE)) ? -EIO : 0;
}

int64_t files_perform(struct io_op *op) {
    if (op->kind == IO_OPEN)
        return open_file(op);
    int fd = op->file->fd;
    struct descriptor *file = descriptor_of(fd);
    EXPECT(file->kind == OF_FILE);
    bool like_nfs = file->item->store->like_nfs;
    switch (op->kind) {
    case IO_ALLOCATE:
        return like_nfs ? -EOPNOTSUPP : resize(fd, MAX(op->length, file->content->bytes.length));
    case IO_TRUNCATE:
        return resize(fd, op->length);
    case IO_SYNC:
        return flush(fd);
    case IO_SYNC_FOLDER:
        return like_nfs ? -EINVAL : fatal_fault_strikes() ? -EIO : 0;
    case IO_DROP_CACHE:
        return 0;
    case IO_CLOSE:
        return close_any(fd);
    default:
        return transfer(op, file);
    }
}

int files_as_system_call(int result) {
    perhaps_halt();
    errno = -result;
    return result < 0 ? -1 : result;
}

int __wrap_close(int fd) {
    return files_as_system_call(close_any(fd));
}

int __wrap_ftruncate(int fd, off_t length) {
    return files_as_system_call(resize(fd, (uint64_t)length));
}

int __wrap_fsync(int fd) {
    return files_as_system_call(flush(fd));
}

int __wrap_futimens(int fd, const struct timespec times[2]) {
    descriptor_of(fd)->content->marked = !fatal_fault_strikes();
    return files_as_system_call(descriptor_of(fd)->content->marked ? 0 : -EPERM);
}

int __wrap_fstat(int fd, struct stat *facts) {
    const struct item *item = descriptor_of(fd)->item;
    *facts = (struct stat){.st_size = (off_t)item->size_bytes,
                           .st_mtim.tv_nsec = item->keeps_mtime ? 0 : item->version,
                           .st_ctim.tv_nsec = item->version};
    return files_as_system_call(fatal_fault_strikes() ? -ESTALE : 0);
}

int __wrap_openat(int folder_fd, const char *name, int flags, ...) {
    if (world.workload != COPY)
        return files_as_system_call(metadata_open_folder(files_store_at(folder_fd), name, flags));
    EXPECT(flags & O_NOFOLLOW && !strchr(name, '/'));
    struct descriptor subfolder = {.kind = OF_SUBFOLDER};
    return files_as_system_call(fatal_fault_strikes() ? -ENOTDIR : descriptor_open(subfolder));
}

int __wrap_linkat(int from_fd, const char *from, int to_fd, const char *to, int flags) {
    struct item *item = item_named(files_store_at(from_fd), from);
    EXPECT(item == item_named(item->store, to) && descriptor_of(to_fd)->kind == OF_SUBFOLDER);
    EXPECT(item->partial.marked && (item->partial.flushed || !world.plan.durable));
    if (item->final.exists || fatal_fault_strikes())
        return files_as_system_call(item->final.exists ? -EEXIST : -EIO);
    item_store(item, &item->partial);
    return files_as_system_call(0);
}

int __wrap_renameat2(int from_fd, const char *from, int to_fd, const char *to, unsigned flags) {
    EXPECT(flags == RENAME_NOREPLACE);
    return files_store_at(from_fd)->like_nfs ? files_as_system_call(-EINVAL)
                                             : __wrap_linkat(from_fd, from, to_fd, to, 0);
}

int __wrap_unlinkat(int folder_fd, const char *name, int flags) {
    if (world.workload != COPY)
        return files_as_system_call(metadata_unlink(descriptor_of(folder_fd)->item->store, name));
    EXPECT(folder_fd == files_folder_fd(files_store_at(folder_fd), true));
    return files_as_system_call(0);
}
