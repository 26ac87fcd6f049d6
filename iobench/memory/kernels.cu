/* The GPU's side of csrc/data/ and csrc/core/zeros.c, and a kernel that stands for a consumer.
 * All take the same arguments. The file is also valid C, so that tests can run it on a CPU. */
typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;

/* As in csrc/data/contents.h. */
struct contents {
    u64 origin, number, size_bytes, pages_before, random_bytes, window_pages, distinct_pages;
};

#ifndef KERNEL
#define KERNEL extern "C" __global__
#endif
#define PIECE u8 *data, u64 length, u64 offset, u64 *check_result, struct contents contents
#define FOR_EACH(i, first, end)                                                                    \
    for (u64 i = (first) + (u64)blockIdx.x * blockDim.x + threadIdx.x; i < (end);                  \
         i += (u64)gridDim.x * blockDim.x)

static __device__ u32 pattern_word(u64 origin, u64 offset) {
    u64 key = origin + offset / 512;
    key = (key ^ (key >> 30)) * 0xbf58476d1ce4e5b9ull;
    key = (key ^ (key >> 27)) * 0x94d049bb133111ebull;
    key ^= key >> 31;
    u32 x = (u32)key + (u32)(offset % 512 / 4) * 0x9e3779b9u;
    x = (x ^ (x >> 16)) * 0x7feb352du + (u32)(key >> 32);
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x ^ (x >> 16);
}

static __device__ u32 word_at(struct contents contents, u64 offset) {
    if (!contents.random_bytes)
        return pattern_word(contents.origin, offset);
    u64 index = contents.pages_before + offset / 4096;
    u32 bytes = 4096, at = (u32)(offset % 4096);
    if (offset / 4096 >= contents.size_bytes / 4096) {
        bytes = (u32)(contents.size_bytes % 4096);
        index = ~contents.number;
    } else if (contents.window_pages) {
        index = index / contents.window_pages * contents.distinct_pages +
                index % contents.window_pages % contents.distinct_pages;
    }
    u32 zeros = (bytes - (bytes * (u32)contents.random_bytes + 4095) / 4096) / 4 * 4;
    u32 zeros_end = bytes > 32 ? (bytes - 16) / 4 * 4 : 0;
    if (at >= 16 && at < zeros_end && at + zeros >= zeros_end)
        return 0;
    return pattern_word(contents.origin + 8 * index, at);
}

static __device__ u8 byte_at(struct contents contents, u64 offset) {
    return (u8)(word_at(contents, offset) >> (offset % 4 * 8));
}

/* How much of a piece can be handled as whole words. */
static __device__ u64 words_in(const u8 *data, u64 length, u64 offset) {
    return ((u64)data | offset) % 4 ? 0 : length / 4;
}

static __device__ void check_byte(PIECE, u64 at) {
    if (at < length && data[at] != byte_at(contents, offset + at))
        *check_result = offset + at + 1;
}

KERNEL void make(PIECE) {
    u64 words = words_in(data, length, offset);
    FOR_EACH(i, 0, words) ((u32 *)data)[i] = word_at(contents, offset + 4 * i);
    FOR_EACH(i, 4 * words, length) data[i] = byte_at(contents, offset + i);
}

KERNEL void check(PIECE) {
    u64 words = words_in(data, length, offset);
    FOR_EACH(i, 0, words) if (((u32 *)data)[i] != word_at(contents, offset + 4 * i)) {
        for (u64 at = 4 * i; at < 4 * i + 4; at++)
            check_byte(data, length, offset, check_result, contents, at);
    }
    FOR_EACH(i, 4 * words, length) check_byte(data, length, offset, check_result, contents, i);
}

KERNEL void check_ends(PIECE) {
    FOR_EACH(i, 0, 16) {
        check_byte(data, length, offset, check_result, contents, i);
        check_byte(data, length, offset, check_result, contents, length - 1 - i);
    }
}

KERNEL void consume(PIECE) {
    u64 lead = -(u64)data % 8 < length ? -(u64)data % 8 : length, words = (length - lead) / 8;
    u64 sum = 0;
    FOR_EACH(i, 0, lead) sum += data[i];
    FOR_EACH(i, 0, words) sum += ((u64 *)(data + lead))[i];
    FOR_EACH(i, lead + 8 * words, length) sum += data[i];
    if (sum == 0x9e3779b97f4a7c15ull) /* so that the compiler must keep the loads */
        check_result[1] = sum;
}

/* Takes one block from each eighth of the piece, as zeros_examine does. */
KERNEL void find_data(PIECE) {
    u64 blocks = (length + 4095) / 4096, stride = (blocks + 7) / 8;
    u8 *has_data = (u8 *)&check_result[2];
    for (u64 part = 0, first = 0; first < blocks; part++, first += stride) {
        u64 choices = stride < blocks - first ? stride : blocks - first;
        u64 start = (first + pattern_word(first + 1, offset) % choices) * 4096;
        u32 seen = 0;
        FOR_EACH(i, start, start + 4096 < length ? start + 4096 : length) seen |= data[i];
        if (seen)
            has_data[part] = 1;
    }
}
