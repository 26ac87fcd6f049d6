/* How S3 names and writes the checksum of an upload. */
#pragma once
#include "data/crc.h"

#define CHECKSUM_TEXT_BYTES 13

struct checksum_names {
    const char *algorithm, *header, *element;
    const char *multipart_type; /* how the server is to join the checksums of the parts */
};

const struct checksum_names *checksum_names(enum crc_kind kind);
void checksum_write_text(enum crc_kind kind, uint64_t crc, char text[CHECKSUM_TEXT_BYTES]);
