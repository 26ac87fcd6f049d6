/* CRC-32C and CRC-64/NVME, by carry-less multiplication where the CPU has it.
 * The shorter one is computed as a CRC of 64 bits whose polynomial is its own times x^32. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum crc_kind { CRC_NONE, CRC_32C, CRC_64NVME, CRC_KINDS };

enum crc_method { CRC_BY_TABLE, CRC_BY_128_BITS, CRC_BY_512_BITS };

/* Returns the fastest method that this CPU has. Those before it work too. */
enum crc_method crc_best_method(void);

/* Returns the CRC of some bytes and then these, given that of the former, which is 0 for none. */
uint64_t crc_extend(enum crc_kind kind, uint64_t crc, const uint8_t *bytes, size_t length);
uint64_t crc_extend_by(enum crc_method method, enum crc_kind kind, uint64_t crc,
                       const uint8_t *bytes, size_t length);

static inline unsigned crc_bytes(enum crc_kind kind) {
    return kind == CRC_32C ? 4 : 8;
}
