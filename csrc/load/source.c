#include "load/source.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file/file.h"

#define PAGE_MASK (PART_ALIGNMENT_BYTES - 1)

static bool fail(struct failure *failure, enum failure_cause cause, int error, uint64_t offset) {
    *failure = (struct failure){.cause = cause, .error_number = error, .offset = offset};
    return false;
}

static int open_for_reading(const char *path) {
    int flags = SOURCE_OPEN_FLAGS, fd;
    while ((fd = open(path, flags)) < 0) {
        int refused = errno == EPERM         ? O_NOATIME
                      : errno == EINVAL      ? O_DIRECT
                      : errno == EWOULDBLOCK ? O_NONBLOCK /* another process has a lease */
                                             : 0;
        if (!(flags & refused) && errno != EINTR)
            break;
        flags &= ~refused;
    }
    return fd;
}

static bool note_size_and_version(struct item *item, struct failure *failure) {
    struct stat facts;
    if (fstat(item->fd, &facts))
        return fail(failure, FAILED_READ, errno, item->offset);
    bool is_drive = S_ISBLK(facts.st_mode);
    if (!is_drive && !S_ISREG(facts.st_mode))
        return fail(failure, FAILED_OPEN, S_ISDIR(facts.st_mode) ? EISDIR : ENXIO, 0);
    off_t size = is_drive ? lseek(item->fd, 0, SEEK_END) : facts.st_size;
    if (size < 0)
        return fail(failure, FAILED_READ, errno, item->offset);
    enum failure_cause cause;
    return item_note_source(item, (uint64_t)size, is_drive ? 0 : file_version(&facts), &cause) ||
           fail(failure, cause, 0, item->offset);
}

bool source_open(struct item *item, struct failure *failure) {
    if (item->fd < 0 && (item->fd = open_for_reading(item->name)) < 0)
        return fail(failure, FAILED_OPEN, errno, 0);
    if (!note_size_and_version(item, failure)) {
        source_close(item);
        return false;
    }
    item->unread_bytes = item->size_bytes;
    return true;
}

bool source_is_on_drive(const struct item *item) {
    int64_t alignment = file_direct_alignment(item->fd);
    return alignment > 0 && alignment <= (int64_t)PART_ALIGNMENT_BYTES;
}

/* One call for the pages that hold a range. With `in_place`, those that lie wholly within the range
 * go straight to `destination`, and only the first and the last may pass through the slot. Returns
 * how many bytes of the range have arrived, or minus an errno. */
static int64_t read_pages(int fd, uint64_t offset, uint64_t length, uint8_t *destination,
                          uint8_t *slot, bool in_place) {
    uint64_t skipped = offset & PAGE_MASK, span = (skipped + length + PAGE_MASK) & ~PAGE_MASK;
    uint64_t head = in_place ? MIN(length, -offset & PAGE_MASK) : length;
    uint64_t middle = (length - head) & ~PAGE_MASK;
    uint64_t head_span = head ? (skipped + head + PAGE_MASK) & ~PAGE_MASK : 0;
    struct iovec parts[3];
    int count = 0;
    if (head)
        parts[count++] = (struct iovec){slot, head_span};
    if (middle)
        parts[count++] = (struct iovec){destination + head, middle};
    if (head + middle < length)
        parts[count++] = (struct iovec){slot + head_span, span - head_span - middle};
    ssize_t result = preadv(fd, parts, count, (off_t)(offset - skipped));
    if (result < 0)
        return -errno;
    uint64_t arrived = MIN(length, (uint64_t)result - MIN((uint64_t)result, skipped));
    if (destination)
        memcpy(destination, slot + skipped, MIN(arrived, head));
    if (destination && arrived > head + middle)
        memcpy(destination + head + middle, slot + head_span, arrived - head - middle);
    return (int64_t)arrived;
}

uint8_t *source_read(const struct item *item, uint64_t offset, uint64_t length,
                     uint8_t *destination, struct iovec slot, struct failure *failure) {
    assert(item_covers(item, offset, length));
    assert(!destination || destination == item->destination + (offset - item->offset));
    assert(destination || length <= slot.iov_len);
    uint8_t *pages = slot.iov_base;
    bool in_place = destination && source_is_page_aligned(destination, offset),
         gave_up_direct = false;
    for (uint64_t done = 0; done < length;) {
        uint64_t wanted = in_place ? length - done : MIN(length - done, slot.iov_len);
        /* Without a destination, a short read resumes in the page of the slot where it ended. */
        uint64_t kept = destination ? 0 : ((offset & PAGE_MASK) + done) & ~PAGE_MASK;
        int64_t result =
            read_pages(item->fd, offset + done, wanted, destination ? destination + done : NULL,
                       pages + kept, in_place);
        if (result > 0) {
            done += (uint64_t)result;
        } else if (result == -EFAULT && in_place) {
            in_place = false; /* memory that a driver has mapped may not take direct I/O */
        } else if (result == -EINVAL && !gave_up_direct) {
            gave_up_direct = true; /* some filesystems take the flag, and then refuse the reads */
            fcntl(item->fd, F_SETFL, fcntl(item->fd, F_GETFL) & ~O_DIRECT);
        } else if (result != -EINTR) {
            fail(failure, result ? FAILED_READ : FAILED_CHANGED, (int)-result, offset + done);
            return NULL;
        }
    }
    return destination ?: pages + (offset & PAGE_MASK);
}

bool source_finish(struct item *item, uint64_t length, struct failure *failure) {
    uint64_t unread_bytes = atomic_fetch_sub(&item->unread_bytes, length);
    assert(unread_bytes >= length);
    if (unread_bytes > length)
        return true;
    bool unchanged = note_size_and_version(item, failure);
    source_close(item);
    return unchanged;
}

void source_close(struct item *item) {
    if (item->fd >= 0)
        close(item->fd);
    item->fd = -1;
}
