/* Reads the XML of a listing or of a batch of deletions, of any length and in any pieces, and keeps
 * only what the engine acts on. Pure functions. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SUMMARY_TOKEN_BYTES 4096

struct summary {
    bool complete, malformed;
    bool is_error, is_delete_result; /* by the name of the root */
    uint64_t keys;
    uint64_t refused, missing; /* of a batch: keys that stay, and keys that were not there */
    /* Each ends in a NUL. The code and the message are those of the first refusal, cut to fit. */
    char truncated[8], token[SUMMARY_TOKEN_BYTES], code[64], message[512];

    /* Where the reading stands. */
    enum { IN_TEXT, AT_TAG, IN_NAME, IN_TAG, IN_QUOTES, IN_REMARK } state;
    unsigned depth, name_length;
    bool closes, in_error;
    char name[24], quote, remark_mark, recent[2];
    char *field; /* one of the texts above, while its element is open */
    size_t field_length, field_capacity;
};

void summary_begin(struct summary *summary);
void summary_read(struct summary *summary, const char *bytes, size_t length);

/* For a complete listing. A server that does not say so has more if it gives a token. */
bool summary_has_more(const struct summary *summary);
