/* Holds each way of computing the CRCs to their definition, and prints the best that the CPU has.
 */
#include "data/crc.h"

#include <stdio.h>

#include "data/mix.h"

#define LONGEST 1100

static uint64_t bit_by_bit(uint64_t polynomial, uint64_t ones, const uint8_t *bytes,
                           size_t length) {
    uint64_t state = ones;
    for (size_t bit = 0; bit < 8 * length; bit++)
        state = state >> 1 ^ ((state ^ bytes[bit / 8] >> bit % 8) & 1 ? polynomial : 0);
    return state ^ ones;
}

static int count_wrong(enum crc_method method, enum crc_kind kind, uint64_t polynomial,
                       uint64_t published_check) {
    uint8_t data[LONGEST + 64];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)mix64(i);
    int wrong = crc_extend_by(method, kind, 0, (const uint8_t *)"123456789", 9) != published_check;
    for (size_t length = 0; length <= LONGEST; length++) {
        const uint8_t *bytes = data + length % 61;
        size_t cut = mix64(length) % (length + 1);
        uint64_t ones = kind == CRC_32C ? UINT32_MAX : UINT64_MAX;
        uint64_t expected = bit_by_bit(polynomial, ones, bytes, length);
        uint64_t start = crc_extend_by(method, kind, 0, bytes, cut);
        wrong += crc_extend_by(method, kind, 0, bytes, length) != expected;
        wrong += crc_extend_by(method, kind, start, bytes + cut, length - cut) != expected;
    }
    return wrong;
}

int main(void) {
    int wrong = 0;
    for (enum crc_method method = CRC_BY_TABLE; method <= crc_best_method(); method++)
        wrong += count_wrong(method, CRC_32C, 0x82f63b78, 0xe3069283) +
                 count_wrong(method, CRC_64NVME, 0x9a6c9329ac4bc9b5, 0xae8b14860a799888);
    printf("method %d, %d wrong\n", crc_best_method(), wrong);
    return wrong != 0;
}
