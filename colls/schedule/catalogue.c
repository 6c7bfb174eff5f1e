/* Finds algorithms by name, loads plug-ins, and parses the --algo list. */
#include "colls/schedule/catalogue.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "colls/schedule/builder.h"

/* Within a collective, fallbacks are tried in this order. */
/* clang-format off */
#define CATALOGUE(X)                                                                               \
    X(barrier_dissemination)                                                                       \
    X(bcast_linear) X(bcast_binomial) X(bcast_chain) X(bcast_scatter_allgather)                    \
    X(gather_linear) X(gather_binomial)                                                            \
    X(scatter_linear) X(scatter_binomial)                                                          \
    X(allgather_ring) X(allgather_bruck) X(allgather_recursive_doubling)                           \
    X(alltoall_pairwise) X(alltoall_bruck)                                                         \
    X(reduce_linear) X(reduce_binomial)                                                            \
    X(allreduce_recursive_doubling) X(allreduce_reduce_bcast) X(allreduce_ring)                    \
    X(allreduce_rab1) X(allreduce_rab2)                                                            \
    X(reduce_scatter_noncomm) X(reduce_scatter_pairwise) X(reduce_scatter_ring)                    \
    X(reduce_scatter_recursive_halving) X(reduce_scatter_recursive_doubling)                       \
    X(scan_linear) X(scan_recursive_doubling)                                                      \
    X(exscan_linear)
/* clang-format on */

#define DECLARE(name) extern const struct algorithm name;
#define ADDRESS(name) &(name),
CATALOGUE(DECLARE)
const struct algorithm *const algorithm_catalogue[] = {CATALOGUE(ADDRESS) nullptr};

const struct algorithm *selected_algorithms[COLLECTIVE_KIND_COUNT];

static void append_name(char *error_message, size_t capacity, bool first, const char *name)
{
    size_t used = strlen(error_message);
    snprintf(error_message + used, capacity - used, "%s %s", first ? "" : ",", name);
}

static bool has_suffix(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) &&
           strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

static enum collective_kind find_collective_kind(const char *name)
{
    enum collective_kind kind = 0;
    while (kind < COLLECTIVE_KIND_COUNT && strcasecmp(name, collective_get_name(kind)) != 0)
        kind++;
    return kind;
}

enum collective_kind algorithm_get_kind(const struct algorithm *algorithm)
{
    return find_collective_kind(algorithm->collective);
}

bool collective_parse(const char *name, enum collective_kind *kind, char *error_message,
                      size_t capacity)
{
    *kind = find_collective_kind(name);
    if (*kind < COLLECTIVE_KIND_COUNT)
        return true;
    snprintf(error_message, capacity, "unknown collective \"%.60s\"; the valid ones are", name);
    for (int other = 0; other < COLLECTIVE_KIND_COUNT; other++)
        append_name(error_message, capacity, other == 0, collective_get_name(other));
    return false;
}

const struct algorithm *algorithm_find(const char *collective, const char *name)
{
    for (const struct algorithm *const *entry = algorithm_catalogue; *entry; entry++)
        if (strcmp((*entry)->collective, collective) == 0 && strcasecmp((*entry)->name, name) == 0)
            return *entry;
    return nullptr;
}

const struct algorithm *algorithm_parse(enum collective_kind kind, const char *name,
                                        char *error_message, size_t capacity)
{
    const struct algorithm *algorithm = algorithm_find(collective_get_name(kind), name);
    if (algorithm)
        return algorithm;
    snprintf(error_message, capacity, "unknown algorithm \"%.60s\" for %s; the valid ones are",
             name, collective_get_name(kind));
    int listed_count = 0;
    for (const struct algorithm *const *entry = algorithm_catalogue; *entry; entry++)
        if (algorithm_get_kind(*entry) == kind)
            append_name(error_message, capacity, listed_count++ == 0, (*entry)->name);
    return nullptr;
}

bool algorithm_is_path(const char *name)
{
    return strchr(name, '/') || has_suffix(name, ".so") || has_suffix(name, ".c");
}

const struct algorithm *algorithm_load(const char *path, char *error_message, size_t capacity)
{
    if (has_suffix(path, ".c")) {
        snprintf(error_message, capacity,
                 "%s must be compiled first: mpicc -shared -fPIC %s -o %.*s.so", path, path,
                 (int)strlen(path) - 2, path);
        return nullptr;
    }
    /* Given a name without a slash, dlopen would search the library path. */
    char *absolute = realpath(path, nullptr);
    if (!absolute) {
        snprintf(error_message, capacity, "cannot open %s: %m", path);
        return nullptr;
    }
    void *library = dlopen(absolute, RTLD_NOW);
    free(absolute);
    if (!library) {
        snprintf(error_message, capacity, "cannot load a plug-in: %s", dlerror());
        return nullptr;
    }
    const struct algorithm *algorithm = dlsym(library, "mini_mpi_algorithm_v1");
    if (!algorithm || !algorithm->collective || !algorithm->name || !algorithm->build) {
        snprintf(error_message, capacity,
                 "the plug-in defines no MINI_MPI_ALGORITHM with .collective, .name and .build");
        return nullptr;
    }
    enum collective_kind kind;
    return collective_parse(algorithm->collective, &kind, error_message, capacity) ? algorithm
                                                                                   : nullptr;
}

const char *algorithm_get_path(const struct algorithm *algorithm)
{
    Dl_info file;
    bool built_in = algorithm == algorithm_find(algorithm->collective, algorithm->name);
    return !built_in && dladdr(algorithm, &file) ? file.dli_fname : nullptr;
}

static char *trim_whitespace(char *text)
{
    static const char spaces[] = " \t\r\n";
    text += strspn(text, spaces);
    for (size_t length = strlen(text); length && strchr(spaces, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

static bool select_algorithm_entry(char *entry, char *error_message, size_t capacity)
{
    char *equals = strchr(entry, '=');
    if (!equals) {
        snprintf(error_message, capacity,
                 "\"%.60s\" is not COLLECTIVE=ALGORITHM, as in allreduce=rab2", entry);
        return false;
    }
    *equals = '\0';
    const char *name = trim_whitespace(equals + 1);
    enum collective_kind kind;
    if (!collective_parse(trim_whitespace(entry), &kind, error_message, capacity))
        return false;

    const struct algorithm *algorithm = nullptr;
    if (algorithm_is_path(name)) {
        algorithm = algorithm_load(name, error_message, capacity);
        if (!algorithm)
            return false;
        if (algorithm_get_kind(algorithm) != kind) {
            snprintf(error_message, capacity, "%s is an algorithm for %s, not for %s", name,
                     algorithm->collective, collective_get_name(kind));
            return false;
        }
    } else if (strcasecmp(name, "shared") != 0) {
        algorithm = algorithm_parse(kind, name, error_message, capacity);
        if (!algorithm) {
            append_name(error_message, capacity, false, "shared, or the path of a plug-in");
            return false;
        }
    }
    selected_algorithms[kind] = algorithm;
    return true;
}

bool algorithms_select(const char *list, char *error_message, size_t capacity)
{
    memset(selected_algorithms, 0, sizeof selected_algorithms);
    char *copy = list ? duplicate_string(list) : nullptr, *rest = copy;
    bool valid = true;
    while (valid && rest) {
        char *entry = trim_whitespace(strsep(&rest, ","));
        valid = !*entry || select_algorithm_entry(entry, error_message, capacity);
    }
    free(copy);
    return valid;
}

const char *algorithm_describe_need(unsigned need)
{
    return need == NEEDS_COMMUTATIVE    ? "a commutative operation"
           : need == NEEDS_EQUAL_BLOCKS ? "blocks of one size"
                                        : "a power of two of ranks";
}

unsigned algorithm_find_unmet_need(const struct algorithm *algorithm, const struct collective *call)
{
    if (algorithm->needs & NEEDS_COMMUTATIVE && collective_is_reduction(call->kind) &&
        !call->reduction.commutative)
        return NEEDS_COMMUTATIVE;
    if (algorithm->needs & NEEDS_EQUAL_BLOCKS && call->irregular)
        return NEEDS_EQUAL_BLOCKS;
    if (algorithm->needs & NEEDS_POWER_OF_TWO && call->rank_count & (call->rank_count - 1))
        return NEEDS_POWER_OF_TWO;
    return 0;
}

const struct algorithm *algorithm_find_fallback(const struct collective *call)
{
    const struct algorithm *const *entry = algorithm_catalogue;
    while (strcmp((*entry)->collective, collective_get_name(call->kind)) != 0 ||
           algorithm_find_unmet_need(*entry, call))
        entry++;
    return *entry;
}
