/* mmap never populates a PROT_NONE mapping, and mprotect populates only a private, locked one. */
#include "shm/memory/sparse.h"

#include <sys/mman.h>

#include "shm/base/base.h"

/* Below this size, a shared mapping does not justify the extra mprotect call. */
constexpr size_t SPARSE_MIN_BYTES = 256 * MIB;

static void *enable_read_write(void *address, size_t bytes)
{
    if (address == MAP_FAILED || mprotect(address, bytes, PROT_READ | PROT_WRITE) == 0)
        return address;
    munmap(address, bytes);
    return MAP_FAILED;
}

void *map_sparse_private(size_t bytes)
{
    void *address =
        mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address != MAP_FAILED)
        munlock(address, bytes);
    return enable_read_write(address, bytes);
}

void *map_sparse_shared(size_t bytes, int fd, off_t offset)
{
    if (bytes < SPARSE_MIN_BYTES)
        return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
    return enable_read_write(mmap(nullptr, bytes, PROT_NONE, MAP_SHARED, fd, offset), bytes);
}
