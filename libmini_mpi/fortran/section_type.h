/* Derived datatypes that let MPI access an array section in place. */
#pragma once

#include "libmini_mpi/fortran/descriptor.h"

/* The count and datatype to pass with the section's address. */
struct section_type {
    MPI_Count count;
    int datatype;  /* a Fortran handle */
    bool is_owned; /* `datatype` was created for this call */
};

/* `type` holds the program's count and datatype on entry. Returns an error code. */
int mini_mpi_create_section_type(const struct descriptor *array, const char *name,
                                 struct section_type *type);

/* MPI keeps a datatype for as long as a pending operation uses it. */
void mini_mpi_free_section_type(const struct section_type *type);
