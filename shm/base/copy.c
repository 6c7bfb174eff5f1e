#include "shm/base/copy.h"

void copy_bytes_vectorized(char *to, const char *from, int64_t bytes)
{
    /* memcpy copies each chunk backward. Longer chunks would defeat the hardware prefetcher. */
    constexpr int64_t chunk_bytes = VECTOR_COPY_BYTES / 4;
    for (int64_t offset = 0; offset < bytes; offset += chunk_bytes)
        memcpy(to + offset, from + offset, min(bytes - offset, chunk_bytes));
}
