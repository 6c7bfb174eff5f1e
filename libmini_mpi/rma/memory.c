#include "libmini_mpi/rma/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "libmini_mpi/core/error.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/info.h"
#include "shm/heap/user_heap.h"
#include "shm/job/control_block.h"

int memory_parse_alignment(const struct info *info, int64_t *alignment)
{
    const char *text = info_get(info, "mpi_minimum_memory_alignment");
    *alignment = CACHE_LINE;
    if (!text)
        return MPI_SUCCESS;
    char *end;
    long long value = strtoll(text, &end, 10);
    if (value <= 0 || (value & (value - 1)) || end[strspn(end, " ")])
        return fail(MPI_ERR_INFO_VALUE,
                    "mpi_minimum_memory_alignment is \"%s\", but must be a power of two", text);
    *alignment = max(value, CACHE_LINE);
    return MPI_SUCCESS;
}

int memory_allocate(int64_t size, int64_t alignment, bool zero, void **memory)
{
    void *block = user_heap_allocate(size, alignment, zero);
    if (!block)
        return fail(MPI_ERR_NO_MEM, "cannot allocate size = %" PRId64 " bytes of shared memory%s",
                    size, get_ulimit_hint(errno));
    *memory = block;
    return MPI_SUCCESS;
}

int mpi_alloc_mem(int64_t size, struct info *info, void **baseptr)
{
    int64_t alignment;
    TRY(memory_parse_alignment(info, &alignment));
    return memory_allocate(size, alignment, false, baseptr);
}

int mpi_free_mem(void *base)
{
    /* Other MPIs return null for a size of 0, so programs pass null as `base`. */
    if (!base || user_heap_free(base))
        return MPI_SUCCESS;
    return fail(MPI_ERR_BASE, "base is %p, which is not an allocated block of MPI_Alloc_mem", base);
}
