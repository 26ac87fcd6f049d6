#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "file/file.h"

#define WANT_DIOALIGN 0x2000

/* struct statx, of which older headers lack the fields that matter here. */
struct direct_statx {
    uint32_t mask;
    uint32_t before[37];
    uint32_t memory_alignment, offset_alignment;
    uint64_t after[12];
};
_Static_assert(sizeof(struct direct_statx) == 256, "the kernel's layout");

int64_t file_direct_alignment(int fd) {
    struct direct_statx facts = {0};
    if (syscall(SYS_statx, fd, "", AT_EMPTY_PATH, WANT_DIOALIGN, &facts) ||
        !(facts.mask & WANT_DIOALIGN))
        return -1;
    return facts.offset_alignment;
}
