/*
 * Translation between a foreign ABI and the standard ABI, which the runtime uses. To import a value
 * is to translate it to the standard ABI, and to export it is the inverse. This directory is
 * compiled once for each foreign ABI.
 */
#pragma once

#ifdef FOREIGN_ABI_openmpi
#include "libmini_mpi/abi/openmpi.h"
#else
#include "libmini_mpi/abi/mpich.h"
#endif

#define PUBLIC __attribute__((visibility("default")))

#pragma GCC visibility push(hidden)

/* Handles */

typedef foreign_handle foreign_comm, foreign_datatype, foreign_errhandler, foreign_group,
    foreign_info, foreign_message, foreign_op, foreign_request, foreign_session, foreign_win;
typedef void *foreign_file;

struct predefined_handle {
    const char *name;
    intptr_t value;
    int integer; /* the value in Fortran */
    uint16_t kind;
    uint16_t standard; /* 0 if mini_mpi has no such object */
    bool is_copy;      /* it is a datatype of its own, with the properties of `standard` */
};

/* Generated. The last element has a null name. */
extern const struct predefined_handle predefined_handles[];

/* A hash table of the predefined handles, with linear probing. */
enum { IMPORT_TABLE_BITS = 9 };
extern struct import_slot {
    intptr_t value;
    void *standard;
} import_table[1 << IMPORT_TABLE_BITS];

static ALWAYS_INLINE uint32_t hash_handle(intptr_t value)
{
    return (uint32_t)value * 0x9e3779b1 >> (32 - IMPORT_TABLE_BITS);
}

/* A `value` that is no handle gives one that handle_find rejects and foreign_check_handle names. */
void *import_handle_slow(intptr_t value);
intptr_t export_predefined_handle(uintptr_t handle);

static ALWAYS_INLINE void *import_handle(enum object_kind kind, intptr_t value,
                                         intptr_t foreign_null, void *standard_null)
{
    if (kind == OBJECT_COMM && value == FOREIGN_MPI_COMM_WORLD)
        return MPI_COMM_WORLD;
    if (kind == OBJECT_DATATYPE || kind == OBJECT_OP) {
        const struct import_slot *slot = &import_table[hash_handle(value)];
        if (likely(slot->value == value))
            return slot->standard;
    }
    if (likely(is_dynamic_handle(kind, value)))
        return (void *)decode_dynamic_handle(kind, value);
    return value == foreign_null ? standard_null : import_handle_slow(value);
}

static ALWAYS_INLINE intptr_t export_handle(enum object_kind kind, const void *handle)
{
    if (likely((uintptr_t)handle >= PREDEFINED_HANDLE_COUNT))
        return encode_dynamic_handle(kind, (uintptr_t)handle);
    return handle == MPI_REQUEST_NULL ? FOREIGN_MPI_REQUEST_NULL
                                      : export_predefined_handle((uintptr_t)handle);
}

/* `KIND` is COMM, DATATYPE and so on. */
#define IMPORT_HANDLE(KIND, value)                                                                 \
    import_handle(OBJECT_##KIND, (intptr_t)(value), FOREIGN_MPI_##KIND##_NULL, MPI_##KIND##_NULL)
#define EXPORT_HANDLE(KIND, handle)                                                                \
    ((typeof(_Generic(MPI_##KIND##_NULL, MPI_File: (foreign_file)0, default: (foreign_handle)0)))  \
         export_handle(OBJECT_##KIND, handle))

/* MPI_Comm_c2f, MPI_Comm_f2c and so on. */
int convert_handle_to_integer(enum object_kind kind, intptr_t value);
intptr_t convert_integer_to_handle(enum object_kind kind, int integer);

/* Error codes and keyvals */

int import_error(int code);
int export_failure(int code) COLD;

static ALWAYS_INLINE int export_error(int code)
{
    return likely(code == MPI_SUCCESS) ? MPI_SUCCESS : export_failure(code);
}

static inline int import_keyval(int key)
{
    return key & DYNAMIC_INTEGER_FLAG ? key ^ DYNAMIC_INTEGER_FLAG : import_predefined_keyval(key);
}

static inline int export_keyval(int key)
{
    return key >= PREDEFINED_HANDLE_COUNT ? key ^ DYNAMIC_INTEGER_FLAG
                                          : export_predefined_keyval(key);
}

/* Sentinel addresses and strings */

static ALWAYS_INLINE void *import_buffer(const void *address)
{
    return (intptr_t)address == FOREIGN_MPI_IN_PLACE ? MPI_IN_PLACE : (void *)address;
}

static inline int *import_weights(const int *weights)
{
    if ((intptr_t)weights == FOREIGN_MPI_UNWEIGHTED)
        return MPI_UNWEIGHTED;
    return (intptr_t)weights == FOREIGN_MPI_WEIGHTS_EMPTY ? MPI_WEIGHTS_EMPTY : (int *)weights;
}

static inline MPI_T_pvar_handle import_pvar_handle(MPI_T_pvar_handle handle)
{
    return (intptr_t)handle == FOREIGN_MPI_T_PVAR_ALL_HANDLES ? MPI_T_PVAR_ALL_HANDLES : handle;
}

/* Copies `text`, truncated to `capacity` bytes with its terminator. Returns the copy's length. */
int export_string(char *buffer, const char *text, int capacity);

#pragma GCC visibility pop
