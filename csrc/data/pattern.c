#include "data/pattern.h"

#include <stdbool.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "data/mix.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are stored little-endian");

#define BLOCK_WORDS (PATTERN_BLOCK_BYTES / 4)
#define LINE_WORDS 16
#define BLOCKS_AHEAD 16

/* One build serves every x86 CPU: the loader picks the widest version that it can run. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "sse4.2", "default")))
#else
#define VECTORISED
#endif

typedef uint32_t unaligned_word __attribute__((aligned(1), may_alias));

/* Only 32-bit multiplications, because AVX2 and NEON have no wider one. */
static inline uint32_t word_at(uint64_t key, uint32_t position) {
    uint32_t x = (uint32_t)key + position * 0x9e3779b9u;
    x = (x ^ (x >> 16)) * 0x7feb352du + (uint32_t)(key >> 32);
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x ^ (x >> 16);
}

VECTORISED static void make_blocks(uint8_t *bytes, size_t count, uint64_t first) {
    for (size_t block = 0; block < count; block++) {
        unaligned_word *words = (unaligned_word *)(bytes + block * PATTERN_BLOCK_BYTES);
        uint64_t key = mix64(first + block);
        for (uint32_t i = 0; i < BLOCK_WORDS; i++)
            words[i] = word_at(key, i);
    }
}

VECTORISED static void make_sparse_blocks(uint8_t *bytes, size_t count, uint64_t first,
                                          uint32_t random_words) {
    /* Hidden from the compiler, whose memset is far slower between other stores. */
    uint32_t zero = 0;
    __asm__("" : "+r"(zero));
    for (size_t block = 0; block < count; block++) {
        unaligned_word *words = (unaligned_word *)(bytes + block * PATTERN_BLOCK_BYTES);
        uint32_t start = (uint32_t)(block % PATTERN_PAGE_BLOCKS) * BLOCK_WORDS;
        uint64_t key = mix64(first + block);
        /* The CPU's own prefetcher does not follow stores that come from several loops. */
        for (uint32_t i = 0; block + BLOCKS_AHEAD < count && i < BLOCK_WORDS; i += LINE_WORDS)
            __builtin_prefetch(&words[BLOCKS_AHEAD * BLOCK_WORDS + i], 1);
        if (start + BLOCK_WORDS <= random_words) {
            for (uint32_t i = 0; i < BLOCK_WORDS; i++)
                words[i] = word_at(key, i);
        } else if (start < random_words) {
            for (uint32_t i = 0; i < BLOCK_WORDS; i++)
                words[i] = word_at(key, i) & -(uint32_t)(i < random_words - start);
        } else {
            for (uint32_t i = 0; i < BLOCK_WORDS; i++)
                words[i] = zero;
        }
        if (block % PATTERN_PAGE_BLOCKS == PATTERN_PAGE_BLOCKS - 1)
            for (uint32_t i = BLOCK_WORDS - PATTERN_END_BYTES / 4; i < BLOCK_WORDS; i++)
                words[i] = word_at(key, i);
    }
}

void pattern_make_sparse_pages(uint8_t *bytes, size_t pages, uint64_t origin, size_t zeros_start) {
    make_sparse_blocks(bytes, pages * PATTERN_PAGE_BLOCKS, origin, (uint32_t)(zeros_start / 4));
}

VECTORISED static size_t count_right_blocks(const uint8_t *bytes, size_t count, uint64_t first) {
    for (size_t block = 0; block < count; block++) {
        const unaligned_word *words = (const unaligned_word *)(bytes + block * PATTERN_BLOCK_BYTES);
        uint64_t key = mix64(first + block);
        uint32_t difference = 0;
        for (uint32_t i = 0; i < BLOCK_WORDS; i++)
            difference |= words[i] ^ word_at(key, i);
        if (difference)
            return block;
    }
    return count;
}

/* Makes what lies between `offset` and the end of its block, `limit` bytes at most. */
static size_t make_fragment(uint8_t *bytes, size_t limit, uint64_t origin, uint64_t offset) {
    uint32_t words[BLOCK_WORDS];
    uint64_t key = mix64(origin + offset / PATTERN_BLOCK_BYTES);
    size_t start = offset % PATTERN_BLOCK_BYTES;
    size_t length = limit < PATTERN_BLOCK_BYTES - start ? limit : PATTERN_BLOCK_BYTES - start;
    for (size_t i = start / 4; i < (start + length + 3) / 4; i++)
        words[i] = word_at(key, (uint32_t)i);
    memcpy(bytes, (uint8_t *)words + start, length);
    return length;
}

void pattern_make(uint8_t *bytes, size_t length, uint64_t origin, uint64_t offset) {
    for (size_t done = 0; done < length;) {
        uint64_t at = offset + done;
        size_t blocks = at % PATTERN_BLOCK_BYTES ? 0 : (length - done) / PATTERN_BLOCK_BYTES;
        if (blocks) {
            make_blocks(bytes + done, blocks, origin + at / PATTERN_BLOCK_BYTES);
            done += blocks * PATTERN_BLOCK_BYTES;
        } else {
            done += make_fragment(bytes + done, length - done, origin, at);
        }
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void stream_blocks(__m256i *into, size_t count,
                                                          uint64_t first) {
    for (size_t block = 0; block < count; block++) {
        _Alignas(__m256i) uint32_t words[BLOCK_WORDS];
        uint64_t key = mix64(first + block);
        for (uint32_t i = 0; i < BLOCK_WORDS; i++)
            words[i] = word_at(key, i);
        for (size_t i = 0; i < PATTERN_BLOCK_BYTES / sizeof *into; i++)
            _mm256_stream_si256(into++, ((const __m256i *)words)[i]);
    }
    _mm_sfence(); /* or the device might read the buffer before these stores reach it */
}

/* Non-temporal stores can be much slower on Skylake and Cascade Lake servers, which are the CPUs
 * that have AVX-512 without VBMI. */
static bool gains_from_streaming(void) {
    return __builtin_cpu_supports("avx2") &&
           (!__builtin_cpu_supports("avx512f") || __builtin_cpu_supports("avx512vbmi"));
}
#endif

void pattern_make_uncached(uint8_t *bytes, size_t length, uint64_t origin, uint64_t offset) {
    size_t done = 0;
#ifdef __x86_64__
    if (gains_from_streaming() && !((uintptr_t)bytes % sizeof(__m256i)) &&
        !(offset % PATTERN_BLOCK_BYTES)) {
        done = length - length % PATTERN_BLOCK_BYTES;
        stream_blocks((__m256i *)bytes, done / PATTERN_BLOCK_BYTES,
                      origin + offset / PATTERN_BLOCK_BYTES);
    }
#endif
    pattern_make(bytes + done, length - done, origin, offset + done);
}

size_t pattern_first_difference(const uint8_t *expected, const uint8_t *bytes, size_t length) {
    size_t wrong = 0;
    while (wrong + 1 < length && expected[wrong] == bytes[wrong])
        wrong++;
    return wrong;
}

size_t pattern_check(const uint8_t *bytes, size_t length, uint64_t origin, uint64_t offset) {
    for (size_t done = 0; done < length;) {
        uint64_t at = offset + done;
        size_t blocks = at % PATTERN_BLOCK_BYTES ? 0 : (length - done) / PATTERN_BLOCK_BYTES;
        if (blocks)
            done += PATTERN_BLOCK_BYTES *
                    count_right_blocks(bytes + done, blocks, origin + at / PATTERN_BLOCK_BYTES);
        uint8_t expected[PATTERN_BLOCK_BYTES];
        size_t fragment = make_fragment(expected, length - done, origin, offset + done);
        if (memcmp(expected, bytes + done, fragment))
            return done + pattern_first_difference(expected, bytes + done, fragment);
        done += fragment;
    }
    return length;
}
