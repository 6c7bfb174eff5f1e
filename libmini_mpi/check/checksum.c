#include "libmini_mpi/check/checksum.h"

#include "libmini_mpi/pack/cursor.h"
#include "shm/base/hash.h"

typedef uint64_t checksum_vector __attribute__((vector_size(16)));

enum {
    ROW_VECTORS = 4,
    ROW_BYTES = ROW_VECTORS * sizeof(checksum_vector),
    CHECKSUM_CHUNK_BYTES = 8192
};

struct checksum_state {
    checksum_vector plain[ROW_VECTORS], weighted[ROW_VECTORS];
};

static ALWAYS_INLINE void checksum_row(struct checksum_state *state, const char *row)
{
#pragma GCC unroll 4
    for (int i = 0; i < ROW_VECTORS; i++) {
        checksum_vector words;
        memcpy(&words, row + i * sizeof words, sizeof words);
        state->plain[i] += words;
        state->weighted[i] += state->plain[i];
    }
}

static ALWAYS_INLINE uint64_t checksum_bytes(uint64_t checksum, const char *data, int64_t bytes)
{
    if (bytes >= ROW_BYTES) {
        struct checksum_state state = {};
        for (; bytes >= ROW_BYTES; bytes -= ROW_BYTES, data += ROW_BYTES)
            checksum_row(&state, data);
        for (int i = 0; i < 2 * ROW_VECTORS; i++)
            checksum = hash_append(hash_append(checksum, state.plain[i / 2][i % 2]),
                                   2 * state.weighted[i / 2][i % 2]);
    }
    for (uint64_t word; bytes >= 8; bytes -= 8, data += 8) {
        memcpy(&word, data, 8);
        checksum = hash_append(checksum ^ checksum >> 32, word);
    }
    for (int i = 0; i < (bytes & 7); i++)
        checksum = hash_append(checksum, data[i]);
    return checksum;
}

NEVER_INLINE static uint64_t checksum_noncontiguous_buffer(const struct buffer *buffer)
{
    struct cursor cursor = cursor_make(buffer);
    uint64_t checksum = 0;
    for (char chunk[CHECKSUM_CHUNK_BYTES]; cursor_get_remaining(&cursor);) {
        int64_t bytes = min(cursor_get_remaining(&cursor), CHECKSUM_CHUNK_BYTES);
        cursor_pack(&cursor, chunk, bytes);
        checksum = checksum_bytes(checksum, chunk, bytes);
    }
    return checksum;
}

uint64_t compute_buffer_checksum(const struct buffer *buffer)
{
    struct cursor cursor = cursor_make(buffer);
    return cursor.type ? checksum_noncontiguous_buffer(buffer)
                       : checksum_bytes(0, cursor_get_address(&cursor), cursor.end);
}
