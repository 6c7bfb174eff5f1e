/*
 * The functions whose translation does not follow from the kinds of their arguments. Where the
 * standard ABI's entry point calls X, a foreign one calls foreign_X if this file declares
 * it. The arguments have been imported and checked, and the call's locks are held.
 */
#pragma once

#include "libmini_mpi/abi/translation.h"
#include "libmini_mpi/core/attribute.h"
#include "libmini_mpi/core/errhandler.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/p2p/buffered.h"

#pragma GCC visibility push(hidden)

/* callbacks.c */
typeof(errhandler_create) foreign_errhandler_create;
typeof(mpi_grequest_start) foreign_mpi_grequest_start;
typeof(mpi_op_create) foreign_mpi_op_create;
typeof(mpi_op_create_c) foreign_mpi_op_create_c;

/* The `errhandler` argument of this thread's last constructor, such as MPI_Session_init. */
extern thread_local const struct errhandler *constructor_errhandler;

/* attributes.c */
typeof(attribute_get) foreign_attribute_get;
typeof(mpi_comm_create_keyval) foreign_mpi_comm_create_keyval;
typeof(mpi_type_create_keyval) foreign_mpi_type_create_keyval;
typeof(mpi_win_create_keyval) foreign_mpi_win_create_keyval;

/* overrides.c */
typeof(mpi_abi_get_fortran_info) foreign_mpi_abi_get_fortran_info;
typeof(mpi_comm_split_type) foreign_mpi_comm_split_type;
typeof(mpi_error_class) foreign_mpi_error_class;
typeof(mpi_error_string) foreign_mpi_error_string;
typeof(mpi_get_library_version) foreign_mpi_get_library_version;
typeof(mpi_group_translate_ranks) foreign_mpi_group_translate_ranks;
typeof(mpi_info_set) foreign_mpi_info_set;
typeof(mpi_type_create_darray) foreign_mpi_type_create_darray;
typeof(mpi_type_get_contents) foreign_mpi_type_get_contents;
typeof(mpi_type_get_contents_c) foreign_mpi_type_get_contents_c;
typeof(send_buffer_attach) foreign_send_buffer_attach;
typeof(send_buffer_detach) foreign_send_buffer_detach;

/* Sets the error message for a `handle` that handle_find rejected, and returns the error class. */
int reject_foreign_handle(enum object_kind kind, const void *handle, const char *name,
                          int64_t index) COLD;

#pragma GCC visibility pop

static ALWAYS_INLINE int foreign_check_handle(const void *object, enum object_kind kind,
                                              const void *handle, const char *name, int64_t index)
{
    if (likely(object))
        return MPI_SUCCESS;
    int error_class = reject_foreign_handle(kind, handle, name, index);
    if (error_class == MPI_SUCCESS)
        unreachable();
    return error_class;
}
