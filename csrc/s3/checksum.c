#include "s3/checksum.h"

#include <endian.h>
#include <openssl/evp.h>

const struct checksum_names *checksum_names(enum crc_kind kind) {
    static const struct checksum_names names[] = {
        [CRC_32C] = {"CRC32C", "x-amz-checksum-crc32c", "ChecksumCRC32C", "COMPOSITE"},
        [CRC_64NVME] = {"CRC64NVME", "x-amz-checksum-crc64nvme", "ChecksumCRC64NVME",
                        "FULL_OBJECT"},
    };
    return &names[kind];
}

void checksum_write_text(enum crc_kind kind, uint64_t crc, char text[CHECKSUM_TEXT_BYTES]) {
    uint64_t big_endian = htobe64(crc);
    const uint8_t *bytes = (const uint8_t *)&big_endian + sizeof crc - crc_bytes(kind);
    EVP_EncodeBlock((uint8_t *)text, bytes, (int)crc_bytes(kind));
}
