/* Keyvals whose callbacks are written in Fortran, and the predefined callbacks. */
#include <string.h>

#include "libmini_mpi/fortran/boxes.h"
#include "libmini_mpi/fortran/callbacks.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "an int aliases the low half of an MPI_Aint");

struct keyval_state {
    procedure *copy, *delete;
    MPI_Aint extra_state;
    MPI_Aint is_mpi1; /* not a bool, so that memcmp sees no padding */
};

typedef void fortran_copy(int *object, int *keyval, MPI_Aint *extra_state, MPI_Aint *value,
                          MPI_Aint *copy, int *flag, int *ierror);
typedef void fortran_delete(int *object, int *keyval, MPI_Aint *value, MPI_Aint *extra_state,
                            int *ierror);

static int compare_keyval_states(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct keyval_state));
}

/* MPI does not report when a keyval is destroyed, so states are interned and never freed. */
void *mini_mpi_intern_keyval(procedure *copy, procedure *delete, MPI_Aint extra_state, bool is_mpi1)
{
    struct keyval_state *state = mini_mpi_allocate(1, sizeof *state);
    *state = (struct keyval_state){copy, delete, extra_state, is_mpi1};
    void *existing =
        mini_mpi_insert_in_tree(&mini_mpi_process->keyval_states, state, compare_keyval_states);
    if (existing != state)
        free(state);
    return existing;
}

MPI_Aint mini_mpi_unbox_value(int keyval, void *attribute)
{
    if (is_int_valued_keyval(keyval))
        return *(int *)attribute;
    return keyval == MPI_WIN_SIZE || mini_mpi_is_box(attribute) ? *(MPI_Aint *)attribute
                                                                : (MPI_Aint)attribute;
}

static int run_fortran_copy_callback(int object, int keyval, const struct keyval_state *state,
                                     void *attribute, void **result, int *flag)
{
    MPI_Aint extra_state = state->extra_state, value = mini_mpi_unbox_value(keyval, attribute),
             copy = 0;
    int error = MPI_SUCCESS;
    *flag = 0;
    ((fortran_copy *)state->copy)(&object, &keyval, &extra_state, &value, &copy, flag, &error);
    if (state->is_mpi1)
        copy = (int)copy;
    /*
     * If the callback returns a pointer from C unchanged, the copy is that pointer and not a box.
     */
    if (*flag && !error)
        *result = copy == (MPI_Aint)attribute && !mini_mpi_is_box(attribute)
                      ? attribute
                      : mini_mpi_create_copied_box(copy);
    return error;
}

static int run_fortran_delete_callback(int object, int keyval, const struct keyval_state *state,
                                       void *attribute)
{
    MPI_Aint extra_state = state->extra_state, value = mini_mpi_unbox_value(keyval, attribute);
    int error = MPI_SUCCESS;
    ((fortran_delete *)state->delete)(&object, &keyval, &value, &extra_state, &error);
    if (!error)
        mini_mpi_release_if_copied_box(attribute);
    return error;
}

#define DEFINE_CALLBACKS(Kind, Handle)                                                             \
    int mini_mpi_copy_##Kind(Handle object, int keyval, void *key, void *attribute, void *result,  \
                             int *flag)                                                            \
    {                                                                                              \
        return run_fortran_copy_callback(PMPI_##Kind##_toint(object), keyval, key, attribute,      \
                                         result, flag);                                            \
    }                                                                                              \
    int mini_mpi_delete_##Kind(Handle object, int keyval, void *attribute, void *key)              \
    {                                                                                              \
        return run_fortran_delete_callback(PMPI_##Kind##_toint(object), keyval, key, attribute);   \
    }

DEFINE_CALLBACKS(Comm, MPI_Comm)
DEFINE_CALLBACKS(Type, MPI_Datatype)
DEFINE_CALLBACKS(Win, MPI_Win)

/* The predefined callbacks, which programs may also call themselves. */

#define IGNORED [[maybe_unused]]

static void run_null_copy_callback(IGNORED int *object, IGNORED int *keyval,
                                   IGNORED MPI_Aint *extra_state, IGNORED MPI_Aint *value,
                                   IGNORED MPI_Aint *copy, int *flag, int *ierror)
{
    *flag = 0;
    *ierror = MPI_SUCCESS;
}

#define DEFINE_DUPLICATION(name, Value)                                                            \
    static void name(IGNORED int *object, IGNORED int *keyval, IGNORED MPI_Aint *extra_state,      \
                     MPI_Aint *value, MPI_Aint *copy, int *flag, int *ierror)                      \
    {                                                                                              \
        memcpy(copy, value, sizeof(Value));                                                        \
        *flag = 1;                                                                                 \
        *ierror = MPI_SUCCESS;                                                                     \
    }

DEFINE_DUPLICATION(copy_aint_value, MPI_Aint)
DEFINE_DUPLICATION(copy_int_value, int)

static void run_null_delete_callback(IGNORED int *object, IGNORED int *keyval,
                                     IGNORED MPI_Aint *value, IGNORED MPI_Aint *extra_state,
                                     int *ierror)
{
    *ierror = MPI_SUCCESS;
}

#define PREDEFINED_CALLBACKS(lower, upper, duplicate)                                              \
    MANGLED_ALIASES(run_null_copy_callback, lower "null_copy_fn", upper "NULL_COPY_FN");           \
    MANGLED_ALIASES(duplicate, lower "dup_fn", upper "DUP_FN");                                    \
    MANGLED_ALIASES(run_null_delete_callback, lower "null_delete_fn", upper "NULL_DELETE_FN")

PREDEFINED_CALLBACKS("mpi_", "MPI_", copy_int_value);
PREDEFINED_CALLBACKS("mpi_comm_", "MPI_COMM_", copy_aint_value);
PREDEFINED_CALLBACKS("mpi_type_", "MPI_TYPE_", copy_aint_value);
PREDEFINED_CALLBACKS("mpi_win_", "MPI_WIN_", copy_aint_value);

/* Only passed to MPI_Register_datarep, which is unsupported. */
MANGLED_ALIASES(run_null_delete_callback, "mpi_conversion_fn_null", "MPI_CONVERSION_FN_NULL");
