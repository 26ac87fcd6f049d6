#include "data/crc.h"

#include <pthread.h>
#include <string.h>

#define LANE_BYTES 16
#define NARROW_LANES 8
#define WIDE_LANES 16

/* Polynomials are reflected: bit 63 is the coefficient of 1. */
struct constants {
    uint64_t table[256];
    /* To move a lane's remainder on by so many lanes, its two halves are multiplied by these. */
    uint64_t by_one[2], by_narrow[2], by_wide[2];
};

static const uint64_t polynomials[] = {[CRC_32C] = 0x82f63b78, [CRC_64NVME] = 0x9a6c9329ac4bc9b5};
static struct constants all_constants[CRC_KINDS];
static enum crc_method best_method;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static uint64_t by_table(const struct constants *constants, uint64_t state, const uint8_t *bytes,
                         size_t length) {
    for (size_t i = 0; i < length; i++)
        state = constants->table[(uint8_t)state ^ bytes[i]] ^ state >> 8;
    return state;
}

typedef uint64_t lane __attribute__((vector_size(LANE_BYTES)));

#if defined(__x86_64__)
#include <immintrin.h>
#define MULTIPLYING __attribute__((target("pclmul")))

static enum crc_method detect_method(void) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq"))
        return CRC_BY_512_BITS;
    return __builtin_cpu_supports("pclmul") ? CRC_BY_128_BITS : CRC_BY_TABLE;
}

MULTIPLYING static inline lane move_on(lane value, lane by) {
    return (lane)_mm_clmulepi64_si128((__m128i)value, (__m128i)by, 0x00) ^
           (lane)_mm_clmulepi64_si128((__m128i)value, (__m128i)by, 0x11);
}
#elif defined(__aarch64__)
#include <arm_neon.h>
#include <sys/auxv.h>
#ifdef __clang__
#define MULTIPLYING __attribute__((target("aes")))
#else
#define MULTIPLYING __attribute__((target("+crypto")))
#endif

static enum crc_method detect_method(void) {
    return getauxval(AT_HWCAP) & HWCAP_PMULL ? CRC_BY_128_BITS : CRC_BY_TABLE;
}

MULTIPLYING static inline lane move_on(lane value, lane by) {
    return (lane)vreinterpretq_u64_p128(vmull_p64((poly64_t)value[0], (poly64_t)by[0])) ^
           (lane)vreinterpretq_u64_p128(vmull_high_p64((poly64x2_t)value, (poly64x2_t)by));
}
#else
static enum crc_method detect_method(void) {
    return CRC_BY_TABLE;
}
#endif

#ifdef MULTIPLYING
static inline lane lane_at(const void *bytes) {
    lane value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* Takes consecutive lanes, into which all the bytes before these have been folded. */
MULTIPLYING static uint64_t finish(const struct constants *constants, const void *lanes,
                                   size_t count, const uint8_t *bytes, size_t length) {
    lane by = lane_at(constants->by_one), sum = lane_at(lanes);
    for (size_t i = 1; i < count; i++)
        sum = move_on(sum, by) ^ lane_at((const uint8_t *)lanes + i * LANE_BYTES);
    for (; length >= LANE_BYTES; bytes += LANE_BYTES, length -= LANE_BYTES)
        sum = move_on(sum, by) ^ lane_at(bytes);
    uint64_t state = by_table(constants, 0, (const uint8_t *)&sum, sizeof sum);
    return by_table(constants, state, bytes, length);
}

MULTIPLYING static uint64_t by_128_bits(const struct constants *constants, uint64_t state,
                                        const uint8_t *bytes, size_t length) {
    lane by = lane_at(constants->by_narrow), lanes[NARROW_LANES];
    memcpy(lanes, bytes, sizeof lanes);
    lanes[0] ^= (lane){state, 0};
    size_t done = sizeof lanes;
    for (; length - done >= sizeof lanes; done += sizeof lanes)
        for (size_t i = 0; i < NARROW_LANES; i++)
            lanes[i] = move_on(lanes[i], by) ^ lane_at(bytes + done + i * LANE_BYTES);
    return finish(constants, lanes, NARROW_LANES, bytes + done, length - done);
}
#endif

#if defined(__x86_64__)
__attribute__((target("avx512f,vpclmulqdq"))) static uint64_t
by_512_bits(const struct constants *constants, uint64_t state, const uint8_t *bytes,
            size_t length) {
    __m512i by = _mm512_broadcast_i32x4((__m128i)lane_at(constants->by_wide)), sums[WIDE_LANES / 4];
    memcpy(sums, bytes, sizeof sums);
    sums[0] ^= (__m512i){(long long)state};
    size_t done = sizeof sums;
    for (; length - done >= sizeof sums; done += sizeof sums)
        for (size_t i = 0; i < WIDE_LANES / 4; i++)
            sums[i] = _mm512_clmulepi64_epi128(sums[i], by, 0x00) ^
                      _mm512_clmulepi64_epi128(sums[i], by, 0x11) ^
                      _mm512_loadu_si512(bytes + done + i * sizeof *sums);
    return finish(constants, sums, WIDE_LANES, bytes + done, length - done);
}
#endif

static uint64_t times_power_of_x(uint64_t value, unsigned power, uint64_t polynomial) {
    while (power--)
        value = value >> 1 ^ (value & 1 ? polynomial : 0);
    return value;
}

/* A product of reflected numbers comes out one bit further on, hence the odd powers. */
static void set_factors(uint64_t factors[2], unsigned lanes, uint64_t polynomial) {
    factors[1] = times_power_of_x(UINT64_C(1) << 63, 8 * LANE_BYTES * lanes - 1, polynomial);
    factors[0] = times_power_of_x(factors[1], 64, polynomial);
}

static void prepare(void) {
    best_method = detect_method();
    for (unsigned kind = CRC_32C; kind < CRC_KINDS; kind++) {
        struct constants *constants = &all_constants[kind];
        for (unsigned byte = 0; byte < 256; byte++)
            constants->table[byte] = times_power_of_x(byte, 8, polynomials[kind]);
        set_factors(constants->by_one, 1, polynomials[kind]);
        set_factors(constants->by_narrow, NARROW_LANES, polynomials[kind]);
        set_factors(constants->by_wide, WIDE_LANES, polynomials[kind]);
    }
}

enum crc_method crc_best_method(void) {
    pthread_once(&once, prepare);
    return best_method;
}

uint64_t crc_extend_by(enum crc_method method, enum crc_kind kind, uint64_t crc,
                       const uint8_t *bytes, size_t length) {
    pthread_once(&once, prepare);
    const struct constants *constants = &all_constants[kind];
    uint64_t ones = UINT64_MAX >> (64 - 8 * crc_bytes(kind));
#if defined(__x86_64__)
    if (method >= CRC_BY_512_BITS && length >= WIDE_LANES * LANE_BYTES)
        return by_512_bits(constants, crc ^ ones, bytes, length) ^ ones;
#endif
#ifdef MULTIPLYING
    if (method >= CRC_BY_128_BITS && length >= NARROW_LANES * LANE_BYTES)
        return by_128_bits(constants, crc ^ ones, bytes, length) ^ ones;
#endif
    (void)method;
    return by_table(constants, crc ^ ones, bytes, length) ^ ones;
}

uint64_t crc_extend(enum crc_kind kind, uint64_t crc, const uint8_t *bytes, size_t length) {
    return crc_extend_by(crc_best_method(), kind, crc, bytes, length);
}
