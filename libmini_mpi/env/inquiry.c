/* Inquiry functions for the library version, the processor and the ABI. */
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/info.h"
#include "libmini_mpi/datatype/predefined.h"
#include "mini_mpi.h"

int mpi_get_library_version(char *version, int *resultlen)
{
    *resultlen = snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "mini_mpi %s (MPI %d.%d)",
                          MINI_MPI_VERSION, MPI_VERSION, MPI_SUBVERSION);
    return MPI_SUCCESS;
}

int mpi_get_processor_name(char *name, int *resultlen)
{
    struct utsname system_info;
    uname(&system_info);
    *resultlen = snprintf(name, MPI_MAX_PROCESSOR_NAME, "%s", system_info.nodename);
    return MPI_SUCCESS;
}

/* The standard permits an empty hw_info. */
int mpi_get_hw_resource_info(struct info **hw_info)
{
    *hw_info = info_create();
    return MPI_SUCCESS;
}

int mpi_abi_get_info(struct info **info)
{
    *info = info_create();
    info_set_number(*info, "mpi_aint_size", sizeof(MPI_Aint));
    info_set_number(*info, "mpi_count_size", sizeof(MPI_Count));
    info_set_number(*info, "mpi_offset_size", sizeof(MPI_Offset));
    return MPI_SUCCESS;
}

/* The Fortran datatypes are built in, with gfortran's default sizes and LOGICAL values. */

int mpi_abi_get_fortran_info(struct info **info)
{
    static const char *const optional_types[] = {
        "logical1", "logical2", "logical4",  "logical8",  "logical16",     "integer1", "integer2",
        "integer4", "integer8", "integer16", "real2",     "real4",         "real8",    "real16",
        "complex4", "complex8", "complex16", "complex32", "double_complex"};
    *info = info_create();
    info_set_number(*info, "mpi_logical_size", DATATYPE(LOGICAL)->size);
    info_set_number(*info, "mpi_integer_size", DATATYPE(INTEGER)->size);
    info_set_number(*info, "mpi_real_size", DATATYPE(REAL)->size);
    info_set_number(*info, "mpi_double_precision_size", DATATYPE(DOUBLE_PRECISION)->size);
    for (int i = 0; i < LENGTH(optional_types); i++) {
        char key[MPI_MAX_INFO_KEY];
        snprintf(key, sizeof key, "mpi_%s_supported", optional_types[i]);
        info_set(*info, key, "true");
    }
    return MPI_SUCCESS;
}

int mpi_abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false,
                                 int *is_set)
{
    if (logical_size < 1 || logical_size > 16 || (logical_size & (logical_size - 1)))
        return fail(MPI_ERR_ARG, "logical_size is %d, not 1, 2, 4, 8 or 16", logical_size);
    if (!logical_true || !logical_false)
        return fail(MPI_ERR_ARG, "%s is NULL", logical_true ? "logical_false" : "logical_true");
    memset(logical_false, 0, logical_size);
    memset(logical_true, 0, logical_size);
    ((char *)logical_true)[__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0 : logical_size - 1] = 1;
    *is_set = true;
    return MPI_SUCCESS;
}

int mpi_abi_set_fortran_info(void)
{
    return fail(MPI_ERR_ABI, "cannot set info: the Fortran datatype sizes are built in");
}

int mpi_abi_set_fortran_booleans(void)
{
    return fail(MPI_ERR_ABI, "cannot set logical_true and logical_false: the values are built in");
}
