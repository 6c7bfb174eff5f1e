/* Macros, integer arithmetic, the clock, fatal errors and allocation that cannot return null. */
#pragma once

#include <assert.h>
#include <stdckdint.h>
#include <stddef.h>
#include <stdint.h>

enum { CACHE_LINE = 64, PAGE = 4096 };

constexpr int64_t KIB = 1 << 10;
constexpr int64_t MIB = 1 << 20;

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

static inline int64_t min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return divide_up(value, multiple) * multiple;
}

static inline int floor_log2(uint64_t value)
{
    assert(value > 0);
    return 63 - __builtin_clzll(value);
}

static inline int ceil_log2(uint64_t value)
{
    return value <= 1 ? 0 : floor_log2(value - 1) + 1;
}

/* A logarithmic index with four bins per power of two. `bytes` must be at least 4. */
static inline int get_size_bin(int64_t bytes)
{
    int log2_bytes = floor_log2(bytes);
    return 4 * log2_bytes + (int)(bytes >> (log2_bytes - 2) & 3);
}

/* CLOCK_MONOTONIC, which is comparable across the processes of a job. */
int64_t get_time_ns(void);

/* Prints "mini_mpi: <message>" and exits with status 1, which terminates the job. */
[[noreturn]] void die(const char *format, ...) PRINTF_LIKE(1);

/* If set, die() calls this hook first. The hook returns only if it cannot report `message`. */
extern void (*fatal_error_hook)(const char *message);

/* calloc, reallocarray, strdup and setenv, except that a failure calls die(). */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
void *reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *duplicate_string(const char *text) __attribute__((returns_nonnull));
void set_environment_variable(const char *name, const char *value);

/* Zeroed memory that shares no cache line with another allocation, to avoid false sharing. */
void *allocate_cache_aligned(size_t bytes) __attribute__((returns_nonnull));

/* Returns " (see `ulimit -x`)" if that limit is the usual cause of errno value `error`, else "". */
const char *get_ulimit_hint(int error);

/* The capacity of a buffer that receives an error message. */
enum { ERROR_MESSAGE_BYTES = 2048 };
