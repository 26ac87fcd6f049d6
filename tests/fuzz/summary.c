/* libFuzzer target: a listing or a batch's answer must read alike however it is split. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "s3/summary.h"

#define IS_SAME_TEXT(a, b) (memchr(a, 0, sizeof(a)) && !strcmp(a, b))

/* Each piece has an allocation of its own, so that a byte too many is caught. */
static void read_in_steps(struct summary *summary, const uint8_t *data, size_t size, size_t step) {
    summary_begin(summary);
    for (size_t at = 0; at < size; at += step) {
        size_t length = MIN(step, size - at);
        char *piece = memcpy(malloc(length), data + at, length);
        summary_read(summary, piece, length);
        free(piece);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct summary whole, split;
    if (!size)
        return 0;
    read_in_steps(&whole, data, size, size);
    read_in_steps(&split, data, size, 1 + data[size - 1] % 7);
    assert(whole.complete == split.complete && whole.malformed == split.malformed);
    assert(whole.keys <= size / strlen("<Contents>"));
    if (whole.malformed)
        return 0;
    assert(whole.keys == split.keys && whole.refused == split.refused &&
           whole.missing == split.missing && whole.is_error == split.is_error);
    assert(IS_SAME_TEXT(whole.token, split.token) && IS_SAME_TEXT(whole.code, split.code) &&
           IS_SAME_TEXT(whole.truncated, split.truncated) &&
           IS_SAME_TEXT(whole.message, split.message));
    assert(!whole.complete || !whole.depth);
    return 0;
}
