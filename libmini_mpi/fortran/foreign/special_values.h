/*
 * The sentinels and constants of another MPI's mpif.h that differ from C's, with the interface of
 * ../special_values.h. fortran_values.h is generated from the ABI's table in this directory.
 *
 * Each Fortran object defines the common blocks too. This library refers to them through the GOT,
 * so that it uses the definition that the dynamic linker chose for all.
 */
#pragma once

#include "fortran_values.h"
#include "libmini_mpi/fortran/callbacks.h"

static inline void *convert_address(void *address)
{
#ifdef FORTRAN_BUFFER_AUTOMATIC
    if (address == FORTRAN_BUFFER_AUTOMATIC)
        return MPI_BUFFER_AUTOMATIC;
#endif
    return address == FORTRAN_BOTTOM     ? MPI_BOTTOM
           : address == FORTRAN_IN_PLACE ? MPI_IN_PLACE
                                         : address;
}

/* Accepts both MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE, which programs often interchange. */
static inline MPI_Status *convert_status(MPI_Status *status)
{
    return status == FORTRAN_STATUS_IGNORE || status == FORTRAN_STATUSES_IGNORE ? MPI_STATUS_IGNORE
                                                                                : status;
}

static inline int *convert_weights(int *weights)
{
    return weights == FORTRAN_UNWEIGHTED      ? MPI_UNWEIGHTED
           : weights == FORTRAN_WEIGHTS_EMPTY ? MPI_WEIGHTS_EMPTY
                                              : weights;
}

static inline int convert_keyval(int keyval)
{
    int c_keyval = (int)((unsigned)keyval - FORTRAN_KEYVAL_OFFSET);
    bool is_predefined =
        is_int_valued_keyval(c_keyval) || c_keyval == MPI_WIN_BASE || c_keyval == MPI_WIN_SIZE;
    return is_predefined ? c_keyval : keyval;
}
