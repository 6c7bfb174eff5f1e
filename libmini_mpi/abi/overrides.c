/* Calls that have constants inside arrays, or results that depend on the ABI. */
#include "libmini_mpi/abi/overrides.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libmini_mpi/core/info.h"
#include "libmini_mpi/datatype/darg.h"

/* The targets of the variables below, unless a Fortran library is loaded. */
static foreign_status ignored_status, ignored_statuses;

PUBLIC void *MPI_F_STATUS_IGNORE = &ignored_status;
PUBLIC void *MPI_F_STATUSES_IGNORE = &ignored_statuses;
PUBLIC void *MPI_F08_STATUS_IGNORE = &ignored_status;
PUBLIC void *MPI_F08_STATUSES_IGNORE = &ignored_statuses;

int foreign_mpi_get_library_version(char *version, int *resultlen)
{
    TRY(mpi_get_library_version(version, resultlen));
    *resultlen += snprintf(version + *resultlen, MPI_MAX_LIBRARY_VERSION_STRING - *resultlen,
                           ", with the ABI of " FOREIGN_ABI_NAME " " FOREIGN_ABI_VERSIONS);
    return MPI_SUCCESS;
}

int foreign_mpi_abi_get_fortran_info(struct info **info)
{
    TRY(mpi_abi_get_fortran_info(info));
#ifdef FOREIGN_ABI_openmpi
    /* Open MPI's mpi.h has no name for these datatypes. */
    static const char *const keys[] = {"mpi_logical16_supported", "mpi_integer16_supported",
                                       "mpi_real2_supported", "mpi_complex4_supported"};
    for (int i = 0; i < LENGTH(keys); i++)
        info_set(*info, keys[i], "false");
#endif
    return MPI_SUCCESS;
}

/* Error classes that only the foreign ABI has */

/* Returns null for any other `code`. */
static const char *find_foreign_class_name(int code)
{
#define X(name)                                                                                    \
    if (code == import_error(FOREIGN_##name))                                                      \
        return #name;
    FOREIGN_ONLY_ERROR_CLASSES(X)
#undef X
    return nullptr;
}

int foreign_mpi_error_class(int errorcode, int *errorclass)
{
    *errorclass = errorcode;
    return find_foreign_class_name(errorcode) ? MPI_SUCCESS
                                              : mpi_error_class(errorcode, errorclass);
}

int foreign_mpi_error_string(int errorcode, char *string, int *resultlen)
{
    const char *name = find_foreign_class_name(errorcode);
    if (!name)
        return mpi_error_string(errorcode, string, resultlen);
    *resultlen = snprintf(string, MPI_MAX_ERROR_STRING, "%s: a fault-tolerance error", name);
    return MPI_SUCCESS;
}

/* MPI_Info_get_nthkey could not return a longer key. */
int foreign_mpi_info_set(struct info *info, const char *key, const char *value)
{
    if (strlen(key) > FOREIGN_MPI_MAX_INFO_KEY)
        return fail(MPI_ERR_INFO_KEY, "key has %zu characters, but MPI_MAX_INFO_KEY is %d",
                    strlen(key), FOREIGN_MPI_MAX_INFO_KEY);
    return mpi_info_set(info, key, value);
}

/* Communicators and groups */

/* Returns the hardware resource of one of Open MPI's own split types, or else null. */
static const char *find_split_resource([[maybe_unused]] int foreign_type)
{
#ifdef FOREIGN_OMPI_COMM_TYPE_NUMA
    static const char *const resources[] = {
        [FOREIGN_OMPI_COMM_TYPE_HWTHREAD] = "PU",     [FOREIGN_OMPI_COMM_TYPE_CORE] = "Core",
        [FOREIGN_OMPI_COMM_TYPE_L1CACHE] = "L1Cache", [FOREIGN_OMPI_COMM_TYPE_L2CACHE] = "L2Cache",
        [FOREIGN_OMPI_COMM_TYPE_L3CACHE] = "L3Cache", [FOREIGN_OMPI_COMM_TYPE_SOCKET] = "Package",
        [FOREIGN_OMPI_COMM_TYPE_NUMA] = "NUMANode"};
    if (foreign_type >= 0 && foreign_type < LENGTH(resources))
        return resources[foreign_type];
#endif
    return nullptr;
}

int foreign_mpi_comm_split_type(struct comm *comm, int split_type, int key, struct info *info,
                                struct comm **newcomm)
{
    const char *resource = find_split_resource(export_split_type(split_type));
    if (!resource)
        return mpi_comm_split_type(comm, split_type, key, info, newcomm);
    struct info *guide = info_copy(info);
    info_set(guide, "mpi_hw_resource_type", resource);
    int error = mpi_comm_split_type(comm, MPI_COMM_TYPE_HW_GUIDED, key, guide, newcomm);
    object_release(&guide->object);
    return error;
}

/* The caller frees the result. */
static int *import_array(const int *values, int count, int (*import)(int))
{
    int *imported = allocate(max(count, 1), sizeof *imported);
    for (int i = 0; i < count; i++)
        imported[i] = import(values[i]);
    return imported;
}

static void export_array(int *values, int count, int (*export)(int))
{
    for (int i = 0; i < count; i++)
        values[i] = export(values[i]);
}

int foreign_mpi_group_translate_ranks(struct group *group1, int n, const int ranks1[],
                                      struct group *group2, int ranks2[])
{
    int *ranks = import_array(ranks1, n, import_rank);
    int error = mpi_group_translate_ranks(group1, n, ranks, group2, ranks2);
    free(ranks);
    if (error == MPI_SUCCESS)
        export_array(ranks2, n, export_rank);
    return error;
}

/* Datatypes */

/* The standard ABI's MPI_DISTRIBUTE_DFLT_DARG is a valid block length in the foreign ABIs. */
static int import_darg(int darg)
{
    if (darg == FOREIGN_MPI_DISTRIBUTE_DFLT_DARG)
        return MPI_DISTRIBUTE_DFLT_DARG;
    return darg == MPI_DISTRIBUTE_DFLT_DARG ? ESCAPED_DEFAULT_DARG : darg;
}

static int export_darg(int darg)
{
    if (darg == MPI_DISTRIBUTE_DFLT_DARG)
        return FOREIGN_MPI_DISTRIBUTE_DFLT_DARG;
    return darg == ESCAPED_DEFAULT_DARG ? MPI_DISTRIBUTE_DFLT_DARG : darg;
}

int foreign_mpi_type_create_darray(int size, int rank, int ndims, struct counts array_of_gsizes,
                                   const int array_of_distribs[], const int array_of_dargs[],
                                   const int array_of_psizes[], int order, struct datatype *oldtype,
                                   struct datatype **newtype, bool large)
{
    int *distributions = import_array(array_of_distribs, ndims, import_distribution);
    int *dargs = import_array(array_of_dargs, ndims, import_darg);
    int error = mpi_type_create_darray(size, rank, ndims, array_of_gsizes, distributions, dargs,
                                       array_of_psizes, order, oldtype, newtype, large);
    free(distributions);
    free(dargs);
    return error;
}

/* The integers of a subarray end with the order; a darray's with distribs, dargs, psizes, order. */
static void export_contents(struct datatype *datatype, int *integers)
{
    int64_t integer_count, unused_count;
    int combiner;
    mpi_type_get_envelope_c(datatype, &integer_count, &unused_count, &unused_count, &unused_count,
                            &combiner);
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY)
        return;
    int *order = &integers[integer_count - 1];
    *order = export_order(*order);
    if (combiner == MPI_COMBINER_DARRAY) {
        int ndims = integers[2];
        export_array(order - 3L * ndims, ndims, export_distribution);
        export_array(order - 2L * ndims, ndims, export_darg);
    }
}

int foreign_mpi_type_get_contents(struct datatype *datatype, int64_t max_integers,
                                  int64_t max_addresses, int64_t max_datatypes, int integers[],
                                  int64_t addresses[], struct datatype **datatypes)
{
    TRY(mpi_type_get_contents(datatype, max_integers, max_addresses, max_datatypes, integers,
                              addresses, datatypes));
    export_contents(datatype, integers);
    return MPI_SUCCESS;
}

int foreign_mpi_type_get_contents_c(struct datatype *datatype, int64_t max_integers,
                                    int64_t max_addresses, int64_t max_large_counts,
                                    int64_t max_datatypes, int integers[], int64_t addresses[],
                                    int64_t large_counts[], struct datatype **datatypes)
{
    TRY(mpi_type_get_contents_c(datatype, max_integers, max_addresses, max_large_counts,
                                max_datatypes, integers, addresses, large_counts, datatypes));
    export_contents(datatype, integers);
    return MPI_SUCCESS;
}

/* Buffered sends. The runtime charges no overhead, so every ABI's MPI_BSEND_OVERHEAD suffices. */

int foreign_send_buffer_attach(struct send_buffer **attached, const struct session *session,
                               void *address, int64_t size)
{
    bool is_automatic = (intptr_t)address == FOREIGN_MPI_BUFFER_AUTOMATIC;
    return send_buffer_attach(attached, session, is_automatic ? MPI_BUFFER_AUTOMATIC : address,
                              size);
}

int foreign_send_buffer_detach(struct send_buffer **attached, void **address, int64_t *size)
{
    TRY(send_buffer_detach(attached, address, size));
    if (*address == MPI_BUFFER_AUTOMATIC)
        *address = (void *)FOREIGN_MPI_BUFFER_AUTOMATIC;
    return MPI_SUCCESS;
}
