#include "libmini_mpi/rma/hints.h"

#include <string.h>

#include "libmini_mpi/core/info.h"
#include "libmini_mpi/core/memory_kinds.h"
#include "libmini_mpi/rma/win.h"

static const struct {
    const char *key, *default_value;
    const char *allowed_words; /* the value is a comma-separated list of these */
} known_hints[] = {
    {"no_locks", "false", " true false "},
    {"accumulate_ordering", "rar,raw,war,waw", " none rar raw war waw "},
    {"accumulate_ops", "same_op_no_op", " same_op same_op_no_op "},
    {"same_size", "false", " true false "},
    {"same_disp_unit", "false", " true false "},
};

static bool has_only_allowed_words(const char *value, const char *allowed_words)
{
    for (size_t length;; value += length + 1) {
        value += strspn(value, " ");
        length = strcspn(value, ",");
        const char *found =
            length ? memmem(allowed_words, strlen(allowed_words), value, length) : nullptr;
        if (!found || found[-1] != ' ' || found[length] != ' ')
            return false;
        if (!value[length])
            return true;
    }
}

int mpi_win_set_info(struct win *win, struct info *info)
{
    for (int i = 0; i < LENGTH(known_hints); i++) {
        const char *value = info_get(info, known_hints[i].key);
        if (value && has_only_allowed_words(value, known_hints[i].allowed_words))
            info_set(win->hints, known_hints[i].key, value);
    }
    memory_kinds_update_assertion(&win->asserted_memory_kinds, info);
    return MPI_SUCCESS;
}

struct info *win_create_hints(bool noncontiguous)
{
    struct info *hints = info_create();
    for (int i = 0; i < LENGTH(known_hints); i++)
        info_set(hints, known_hints[i].key, known_hints[i].default_value);
    info_set(hints, "alloc_shared_noncontig", noncontiguous ? "true" : "false");
    info_set(hints, "mpi_accumulate_granularity", "0");
    return hints;
}

int mpi_win_get_info(struct win *win, struct info **info_used)
{
    *info_used = info_copy(win->hints);
    memory_kinds_report(*info_used, win->comm->session, win->asserted_memory_kinds);
    return MPI_SUCCESS;
}
