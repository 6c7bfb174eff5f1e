/* Errors, strings and array lengths for the Fortran entry points. */
#include "libmini_mpi/fortran/arguments.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/*
 * libgfortran has weak references to these functions, and calls them all if any pthread symbol is
 * linked. MPI links some, so without these strong references a static program would call address 0.
 */
__attribute__((used)) static void *const thread_functions[] = {
    pthread_cond_broadcast, pthread_cond_destroy,  pthread_cond_init,  pthread_cond_wait,
    pthread_create,         pthread_getspecific,   pthread_join,       pthread_key_create,
    pthread_key_delete,     pthread_mutex_destroy, pthread_mutex_init, pthread_mutex_lock,
    pthread_mutex_trylock,  pthread_mutex_unlock,  pthread_once,       pthread_self,
    pthread_setspecific,
};

void mini_mpi_abort_out_of_memory(void)
{
    fputs("mini_mpi: out of memory in the Fortran bindings\n", stderr);
    PMPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

/* Used by shm/base/flush.c. The symbol resolves only with the static libgfortran. */
void _gfortrani_close_units(void) __attribute__((weak));
__attribute__((visibility("default"))) void (*const mini_mpi_close_static_units)(void) =
    _gfortrani_close_units;

int mini_mpi_create_error(int error_class, const char *format, ...)
{
    char message[MPI_MAX_ERROR_STRING];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    int code;
    if (PMPI_Add_error_code(error_class, &code) != MPI_SUCCESS)
        return error_class;
    PMPI_Add_error_string(code, message);
    return code;
}

void *mini_mpi_allocate(MPI_Count count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);
    if (!memory)
        mini_mpi_abort_out_of_memory();
    return memory;
}

char *mini_mpi_create_c_string(const char *text, size_t length, bool keeps_leading_blanks)
{
    while (length > 0 && text[length - 1] == ' ')
        length--;
    for (; !keeps_leading_blanks && length > 0 && *text == ' '; text++)
        length--;
    return memcpy(mini_mpi_allocate(length + 1, 1), text, length);
}

void mini_mpi_copy_to_fortran_string(const char *text, char *result, size_t length)
{
    size_t text_length = strnlen(text, length);
    memcpy(result, text, text_length);
    memset(result + text_length, ' ', length - text_length);
}

int mini_mpi_get_peer_count(MPI_Comm comm)
{
    int is_intercomm, size = 0;
    if (comm != MPI_COMM_NULL && PMPI_Comm_test_inter(comm, &is_intercomm) == MPI_SUCCESS)
        (is_intercomm ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
    return size;
}

int mini_mpi_get_degree(MPI_Comm comm, bool is_outgoing)
{
    int topology = MPI_UNDEFINED, indegree = 0, outdegree = 0, value;
    if (comm != MPI_COMM_NULL)
        PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART) {
        PMPI_Cartdim_get(comm, &value);
        return 2 * value;
    }
    if (topology == MPI_GRAPH) {
        PMPI_Comm_rank(comm, &value);
        PMPI_Graph_neighbors_count(comm, value, &indegree);
        return indegree;
    }
    if (topology == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors_count(comm, &indegree, &outdegree, &value);
    return is_outgoing ? outdegree : indegree;
}
