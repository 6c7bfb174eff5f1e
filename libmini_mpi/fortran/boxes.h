/*
 * The values of attributes that Fortran sets. C must see a pointer to the value, so each is stored
 * in a box on the heap, whose address is the attribute.
 */
#pragma once

#include "libmini_mpi/fortran/arguments.h"
#include "libmini_mpi/fortran/process.h"

/* In every ABI, the handles of communicators, datatypes and windows have one representation. */
typedef MPI_Comm object_handle;

typedef int attribute_set_call(object_handle object, int keyval, void *attribute);
typedef int attribute_delete_call(object_handle object, int keyval);

/* Each invokes `call` once, and returns its error code. */
int mini_mpi_set_attribute(enum attribute_object_kind kind, attribute_set_call *call,
                           object_handle object, int keyval, MPI_Aint value);
int mini_mpi_delete_attribute(enum attribute_object_kind kind, attribute_delete_call *call,
                              object_handle object, int keyval);

#define SET_ATTRIBUTE(Kind, call, object, ...)                                                     \
    mini_mpi_set_attribute(ATTRIBUTE_##Kind, (attribute_set_call *)(call),                         \
                           (object_handle)(object), __VA_ARGS__)
#define DELETE_ATTRIBUTE(Kind, call, object, ...)                                                  \
    mini_mpi_delete_attribute(ATTRIBUTE_##Kind, (attribute_delete_call *)(call),                   \
                              (object_handle)(object), __VA_ARGS__)

/* The box for a value from a Fortran copy callback. The keyval's delete callback releases it. */
void *mini_mpi_create_copied_box(MPI_Aint value);
void mini_mpi_release_if_copied_box(void *attribute);

/* False for a pointer that C stored. A box begins with its MPI_Aint. */
bool mini_mpi_is_box(const void *attribute);
