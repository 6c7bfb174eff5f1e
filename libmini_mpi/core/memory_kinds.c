/* All host memory is supported, so these hints are only parsed and reported. */
#include "libmini_mpi/core/memory_kinds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libmini_mpi/core/info.h"
#include "libmini_mpi/core/session.h"
#include "mpi.h"
#include "shm/job/settings.h"

static const char KINDS_KEY[] = "mpi_memory_alloc_kinds";
static const char ASSERTION_KEY[] = "mpi_assert_memory_alloc_kinds";
static const char DEFAULT_KINDS[] = "mpi,system";

/* Whether an element of the comma-separated `list` is the first `length` characters of `name`. */
static bool has_list_element(const char *list, const char *name, size_t length)
{
    for (;; list++) {
        size_t element_length = strcspn(list, ",");
        if (element_length == length && strncmp(list, name, length) == 0)
            return true;
        list += element_length;
        if (!*list)
            return false;
    }
}

/* `kind` is a name with optional restrictors, as in "mpi:alloc_mem". */
static bool is_supported_kind(const char *kind)
{
    size_t length = strcspn(kind, ":");
    if (!has_list_element("mpi", kind, length))
        return strcmp(kind, "system") == 0;
    while (kind[length]) {
        kind += length + 1;
        length = strcspn(kind, ":");
        if (!has_list_element("alloc_mem,win_allocate,win_allocate_shared", kind, length))
            return false;
    }
    return true;
}

/*
 * Sets `kinds` to the default kinds and the supported ones of `request`, which may be null.
 * Returns whether every requested kind is supported.
 */
static bool select_supported_kinds(const char *request, char kinds[MPI_MAX_INFO_VAL])
{
    bool all_supported = true;
    size_t length = snprintf(kinds, MPI_MAX_INFO_VAL, "%s", DEFAULT_KINDS);
    char *copy = duplicate_string(request ? request : ""), *rest = copy;
    for (const char *kind; (kind = strsep(&rest, ", "));) {
        if (!is_supported_kind(kind))
            all_supported &= !*kind;
        else if (!has_list_element(kinds, kind, strlen(kind)) &&
                 length + 1 + strlen(kind) < MPI_MAX_INFO_VAL)
            length += snprintf(kinds + length, MPI_MAX_INFO_VAL - length, ",%s", kind);
    }
    free(copy);
    return all_supported;
}

char *memory_kinds_negotiate(const struct info *hints)
{
    char kinds[MPI_MAX_INFO_VAL];
    const char *request = info_get(hints, KINDS_KEY);
    select_supported_kinds(request ? request : settings.memory_alloc_kinds, kinds);
    return duplicate_string(kinds);
}

void memory_kinds_update_assertion(char **asserted, const struct info *hints)
{
    char kinds[MPI_MAX_INFO_VAL];
    const char *assertion = info_get(hints, ASSERTION_KEY);
    if (!assertion || !select_supported_kinds(assertion, kinds))
        return;
    free(*asserted);
    *asserted = duplicate_string(assertion);
}

void memory_kinds_report(struct info *info, const struct session *session, const char *asserted)
{
    char world_kinds[MPI_MAX_INFO_VAL];
    select_supported_kinds(settings.memory_alloc_kinds, world_kinds);
    info_set(info, KINDS_KEY, session ? session->memory_kinds : world_kinds);
    if (asserted)
        info_set(info, ASSERTION_KEY, asserted);
}

void memory_kinds_report_request(struct info *info)
{
    /* MPI_Info_create_env may be called before MPI_Init has loaded `settings`. */
    const char *request = getenv("MINI_MPI_MPI_MEMORY_ALLOC_KINDS");
    if (request && *request && strlen(request) < MPI_MAX_INFO_VAL)
        info_set(info, KINDS_KEY, request);
}
