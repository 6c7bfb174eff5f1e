/* The statically allocated objects of the predefined datatypes. */
#include "libmini_mpi/datatype/predefined.h"

#include "libmini_mpi/datatype/contents.h"
#include "libmini_mpi/layout/pack_kernels.h"

static_assert(sizeof(long) == 8 && sizeof(long double) == 16,
              "SCALAR_DATATYPES assumes LP64 Linux");

#define PAIR_SIZE(value, index) ((int64_t)(sizeof(value) + sizeof(index)))

/* A pair type has the blocks and the layout of the C struct by which the standard defines it. */
#define X(name, value_name, value_type, index_name, index_type, ...)                               \
    struct pair_##name {                                                                           \
        value_type value;                                                                          \
        index_type index;                                                                          \
    };                                                                                             \
    enum {                                                                                         \
        INDEX_OFFSET_##name = offsetof(struct pair_##name, index),                                 \
        HAS_GAP_##name = INDEX_OFFSET_##name > sizeof(value_type)                                  \
    };                                                                                             \
    static const int64_t offsets_##name[] = {0, INDEX_OFFSET_##name};                              \
    static const struct layout fields_##name = {                                                   \
        .kernels = {pack_static_layout, unpack_static_layout},                                     \
        .kind = LAYOUT_LISTED,                                                                     \
        .count = 2,                                                                                \
        .size = PAIR_SIZE(value_type, index_type),                                                 \
        .run_count = 2,                                                                            \
        .offsets = offsets_##name,                                                                 \
        .starts = (const int64_t[]){0, sizeof(value_type), PAIR_SIZE(value_type, index_type)},     \
    };                                                                                             \
    static const struct layout array_##name = {                                                    \
        .kernels = {pack_static_layout, unpack_static_layout},                                     \
        .kind = LAYOUT_STRIDED,                                                                    \
        .count = 1,                                                                                \
        .size = PAIR_SIZE(value_type, index_type),                                                 \
        .run_count = 1 + HAS_GAP_##name,                                                           \
        .item_size = PAIR_SIZE(value_type, index_type),                                            \
        .item = HAS_GAP_##name ? &fields_##name : nullptr,                                         \
        .fields = HAS_GAP_##name ? &fields_##name : nullptr,                                       \
        .stride = sizeof(struct pair_##name),                                                      \
    };                                                                                             \
    static struct type_contents contents_##name = {                                                \
        .combiner = MPI_COMBINER_NAMED,                                                            \
        .blocks = {.count = 2,                                                                     \
                   .length = 1,                                                                    \
                   .types = (struct datatype *[]){DATATYPE(value_name), DATATYPE(index_name)},     \
                   .displacements = offsets_##name,                                                \
                   .unit = 1},                                                                     \
        .compiled = true,                                                                          \
        .element = {0, PAIR_SIZE(value_type, index_type),                                          \
                    HAS_GAP_##name ? &fields_##name : nullptr},                                    \
    };
PAIR_DATATYPES(X)
#undef X

#define PREDEFINED(NAME, c_type, external)                                                         \
    .object = {.kind = OBJECT_DATATYPE, .predefined = true}, .committed = true,                    \
    .index = DATATYPE_##NAME, .basic = DATATYPE(NAME), .alignment = alignof(c_type),               \
    .external_size = (external)

#define SCALAR_SIZE(c_type, family) ((1 + (FAMILY_##family == FAMILY_COMPLEX)) * sizeof(c_type))

#define SCALAR(name, c_type, family, format, external)                                             \
    {PREDEFINED(name, c_type, external), .size = SCALAR_SIZE(c_type, family),                      \
     .extent = SCALAR_SIZE(c_type, family), .true_extent = SCALAR_SIZE(c_type, family),            \
     .is_contiguous = true},

#define PAIR(name, value_name, value_type, index_name, index_type, format, external)               \
    {PREDEFINED(name, struct pair_##name, external),                                               \
     .size = PAIR_SIZE(value_type, index_type),                                                    \
     .extent = sizeof(struct pair_##name),                                                         \
     .true_extent = INDEX_OFFSET_##name + sizeof(index_type),                                      \
     .is_contiguous = PAIR_SIZE(value_type, index_type) == sizeof(struct pair_##name),             \
     .layout = &array_##name,                                                                      \
     .contents = &contents_##name},

struct datatype predefined_datatypes[PREDEFINED_DATATYPE_COUNT] = {SCALAR_DATATYPES(SCALAR)
                                                                       PAIR_DATATYPES(PAIR)};

#define SCALAR_TRAITS(name, c_type, family, format, external)                                      \
    {"MPI_" #name, FAMILY_##family, FORMAT_##format},
#define PAIR_TRAITS(name, value_name, value_type, index_name, index_type, format, external)        \
    {"MPI_" #name, FAMILY_PAIR, FORMAT_##format},

const struct datatype_traits datatype_traits[PREDEFINED_DATATYPE_COUNT] = {
    SCALAR_DATATYPES(SCALAR_TRAITS) PAIR_DATATYPES(PAIR_TRAITS)};
