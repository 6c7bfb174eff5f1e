/*
 * What gfortran emits for the types and procedures of another MPI's module mpi, which programs that
 * use the module import. The generated symbols.c gives them that MPI's names.
 */
#pragma once

#include <string.h>

#include "libmini_mpi/fortran/arguments.h"

/* gfortran's description of a derived type, to which a polymorphic variable points. */
struct type_vtable {
    int32_t hash;
    size_t size;
    const struct type_vtable *parent;
    const void *default_value;
    void (*copy)(const void *source, void *destination);
    void (*finalize)(void), (*deallocate)(void);
};

/* `prefix` is __MODULE_MOD_, and `suffix` is MODULE_Type. */
#define DEFINE_TYPE(Type, bytes, hash, prefix, suffix)                                             \
    static void copy_##Type(const void *source, void *destination)                                 \
    {                                                                                              \
        memmove(destination, source, bytes);                                                       \
    }                                                                                              \
    static const int default_##Type[(bytes) / sizeof(int)];                                        \
    static const struct type_vtable vtable_##Type = {                                              \
        hash, bytes, nullptr, default_##Type, copy_##Type, nullptr, nullptr};                      \
    ALIAS(copy_##Type, prefix "__copy_" suffix);                                                   \
    ALIAS(default_##Type, prefix "__def_init_" suffix);                                            \
    ALIAS(vtable_##Type, prefix "__vtab_" suffix)

static int are_handles_equal(const int *a, const int *b)
{
    return *a == *b;
}

static int are_handles_unequal(const int *a, const int *b)
{
    return *a != *b;
}

#define DEFINE_SIZEOF(bytes)                                                                       \
    static void get_size_##bytes(const void *, int *size, int *ierror)                             \
    {                                                                                              \
        *size = bytes;                                                                             \
        if (ierror)                                                                                \
            *ierror = MPI_SUCCESS;                                                                 \
    }
