/* The catalogue of algorithms, and the selection made by --algo or MINI_MPI_ALGO. */
#pragma once

#include "colls/collective.h"
#include "mini_mpi_schedule.h"

/* Null-terminated. */
extern const struct algorithm *const algorithm_catalogue[];

/* A null entry selects `shared`, the default. */
extern const struct algorithm *selected_algorithms[COLLECTIVE_KIND_COUNT];

/* `list` is null or like "allreduce=rab2,scatter=binomial". If invalid, sets `error_message`. */
bool algorithms_select(const char *list, char *error_message, size_t capacity);

/* Null if the catalogue has no such algorithm. */
const struct algorithm *algorithm_find(const char *collective, const char *name);

/* On failure these three set `error_message`, which lists the valid names if `name` is unknown. */
bool collective_parse(const char *name, enum collective_kind *kind, char *error_message,
                      size_t capacity);
const struct algorithm *algorithm_parse(enum collective_kind kind, const char *name,
                                        char *error_message, size_t capacity);
const struct algorithm *algorithm_load(const char *path, char *error_message, size_t capacity);

/* The absolute path of the file that a plug-in was loaded from; null for a built-in algorithm. */
const char *algorithm_get_path(const struct algorithm *algorithm);

/* Whether `name` is the path of a plug-in rather than a name in the catalogue. */
bool algorithm_is_path(const char *name);

enum collective_kind algorithm_get_kind(const struct algorithm *algorithm);

/* Returns the first NEEDS_* flag of `algorithm` that `call` does not satisfy, or 0. */
unsigned algorithm_find_unmet_need(const struct algorithm *algorithm,
                                   const struct collective *call);
const char *algorithm_describe_need(unsigned need);

/* Returns the first algorithm in the catalogue whose needs `call` satisfies. One always exists. */
const struct algorithm *algorithm_find_fallback(const struct collective *call);

/* The barrier and the reductions of an intercommunicator. */
extern const struct algorithm intercomm_algorithm;
