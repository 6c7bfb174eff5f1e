/*
 * Finds the end of the heap block at an address. glibc stores a block's size in the preceding word,
 * but array data can look the same, so a size that is too small for the buffer is verified before
 * it is reported.
 */
#include "libmini_mpi/check/heap_block.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <unistd.h>

#include "shm/heap/user_heap.h"

/* Defined under AddressSanitizer, which also knows the bounds of stack and static arrays. */
void *__asan_region_is_poisoned(void *start, size_t bytes) __attribute__((weak));

enum {
    WORD_BYTES = 8,
    HEADER_BYTES = 2 * WORD_BYTES,
    MIN_CHUNK_BYTES = 32,
    PREVIOUS_IN_USE = 1,
    IS_MMAPPED = 2,
    SIZE_FLAGS = 7
};

static uint64_t read_word_before(const char *address, int word_count)
{
    uint64_t word;
    memcpy(&word, address - word_count * WORD_BYTES, WORD_BYTES);
    return word;
}

/* Returns the address of the first block of the brk heap, from start_brk in /proc/self/stat. */
static COLD uintptr_t find_first_block(void)
{
    char status[1024] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    const char *field = file && fgets(status, sizeof status, file) ? strrchr(status, ')') : nullptr;
    for (int number = 2; field && number < 47; number++)
        field = strchr(field + 1, ' ');
    unsigned long long found = field ? strtoull(field, nullptr, 10) : 0;
    if (file)
        fclose(file);
    return found ? (uintptr_t)round_up(found, HEADER_BYTES) + HEADER_BYTES : UINTPTR_MAX;
}

static const char *get_first_block(void)
{
    static uintptr_t start;
    if (unlikely(!start))
        start = find_first_block();
    return (const char *)start;
}

/* Whether following the size fields from the first block reaches `address`. */
static bool is_on_block_chain(const char *address)
{
    const char *block = get_first_block();
    while (block < address) {
        uint64_t size = read_word_before(block, 1) & ~(uint64_t)SIZE_FLAGS;
        if (size < MIN_CHUNK_BYTES || size % HEADER_BYTES || size > (uint64_t)(address - block))
            return false;
        block += size;
    }
    return true;
}

static int64_t get_brk_block_bytes(const char *address, const char *end, int64_t required_bytes)
{
    static const char *non_blocks[64];
    const char **cache_entry = &non_blocks[(uintptr_t)address / HEADER_BYTES % LENGTH(non_blocks)];
    uint64_t size = read_word_before(address, 1) & ~(uint64_t)PREVIOUS_IN_USE;
    /* With several threads, the size fields could change during the walk. */
    if (size < MIN_CHUNK_BYTES || size % HEADER_BYTES ||
        size - WORD_BYTES >= (uint64_t)required_bytes || size > (uint64_t)(end - address) ||
        !(read_word_before(address + size, 1) & PREVIOUS_IN_USE) || !__libc_single_threaded ||
        *cache_entry == address)
        return -1;
    if (is_on_block_chain(address))
        return (int64_t)size - WORD_BYTES;
    *cache_entry = address;
    return -1;
}

/*
 * A large block has its own mapping, which starts with a zero word and a size. Up to glibc 2.42
 * that is the size of the mapping. Later versions subtract HEADER_BYTES from it, and set
 * USES_HUGE_PAGES in the first word if the mapping has huge pages.
 */
static int64_t get_mapped_block_bytes(const char *address, int64_t required_bytes)
{
    enum { MIN_MAPPING_BYTES = 128 * 1024, USES_HUGE_PAGES = 1 };
    uint64_t size = read_word_before(address, 1) ^ IS_MMAPPED;
    if (size % PAGE == PAGE - HEADER_BYTES)
        size += HEADER_BYTES;
    bool plausible = size % PAGE == 0 && size >= MIN_MAPPING_BYTES &&
                     size - HEADER_BYTES < (uint64_t)required_bytes &&
                     read_word_before(address, 2) <= USES_HUGE_PAGES;
    return plausible && size <= mallinfo2().hblkhd ? (int64_t)size - HEADER_BYTES : -1;
}

int64_t get_heap_block_remaining_bytes(const char *address, int64_t required_bytes)
{
    if (__asan_region_is_poisoned) {
        const char *poisoned = __asan_region_is_poisoned((void *)address, required_bytes);
        return poisoned ? poisoned - address : -1;
    }
    if ((uintptr_t)address % HEADER_BYTES)
        return -1;
    const char *end = sbrk(0);
    if ((uintptr_t)address < (uintptr_t)end && (uintptr_t)address >= (uintptr_t)get_first_block())
        return get_brk_block_bytes(address, end, required_bytes);
    if ((uintptr_t)address % PAGE == HEADER_BYTES)
        return get_mapped_block_bytes(address, required_bytes);
    int64_t bytes = user_heap_get_block_size(address);
    return bytes ? bytes : -1;
}
