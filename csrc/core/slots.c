#include "core/slots.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "io/io.h"

#define HUGE_PAGE_BYTES ((size_t)2 << 20)
#define SMALLEST_PAGE_BYTES 4096

static size_t slot_start(unsigned slot, size_t slot_bytes) {
    size_t per_slab = IO_SLAB_BYTES / slot_bytes;
    return slot / per_slab * IO_SLAB_BYTES + slot % per_slab * slot_bytes;
}

size_t slots_memory_bytes(unsigned count, size_t slot_bytes) {
    return roundup(slot_start(count - 1, slot_bytes) + slot_bytes, HUGE_PAGE_BYTES);
}

static uint8_t *map_aligned(size_t bytes) {
    uint8_t *wider = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (wider == MAP_FAILED)
        return NULL;
    size_t lead = roundup((uintptr_t)wider, HUGE_PAGE_BYTES) - (uintptr_t)wider;
    if (lead)
        munmap(wider, lead);
    munmap(wider + lead + bytes, HUGE_PAGE_BYTES - lead);
    return wider + lead;
}

void slots_touch(uint8_t *memory, size_t bytes) {
    for (size_t at = 0; at < bytes; at += SMALLEST_PAGE_BYTES)
        memory[at] = 1;
}

int slots_init_within(struct slots *slots, uint8_t *memory, unsigned count, size_t slot_bytes) {
    *slots = (struct slots){.count = count, .free = calloc(count, sizeof *slots->free)};
    if (!slots->free)
        return -ENOMEM;
    for (unsigned i = 0; i < count; i++)
        slots->free[i] = memory + i * slot_bytes;
    return 0;
}

int slots_init(struct slots *slots, unsigned count, size_t slot_bytes, bool huge_pages) {
    *slots = (struct slots){.count = count, .memory_bytes = slots_memory_bytes(count, slot_bytes)};
    if (!(slots->free = calloc(count, sizeof *slots->free)) ||
        !(slots->memory = map_aligned(slots->memory_bytes)))
        return -ENOMEM;
    /* A fork during direct I/O could give the child the pages that the device is filling. */
    madvise(slots->memory, slots->memory_bytes, MADV_DONTFORK);
    if (huge_pages)
        madvise(slots->memory, slots->memory_bytes, MADV_HUGEPAGE);
    for (unsigned i = 0; i < count; i++)
        slots->free[i] = slots->memory + slot_start(i, slot_bytes);
    return 0;
}

void slots_destroy(struct slots *slots) {
    if (slots->memory)
        munmap(slots->memory, slots->memory_bytes);
    free(slots->free);
}
