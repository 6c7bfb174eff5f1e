/*
 * Reduction operations, error handlers and generalized requests written in Fortran. MPI passes no
 * user state to the first two, so each Fortran procedure gets its own C trampoline, which has a
 * slot index as a constant. The number of procedures in a program is fixed, so slots are never
 * freed.
 */
#include "libmini_mpi/fortran/callbacks.h"

#include <stdatomic.h>
#include <stdio.h>

enum { SLOT_COUNT = 64 };

/* The slot indices are octal literals. */
/* clang-format off */
#define EIGHT_SLOTS(X, high) \
    X(0##high##0) X(0##high##1) X(0##high##2) X(0##high##3) \
    X(0##high##4) X(0##high##5) X(0##high##6) X(0##high##7)
#define EACH_SLOT(X) \
    EIGHT_SLOTS(X, 0) EIGHT_SLOTS(X, 1) EIGHT_SLOTS(X, 2) EIGHT_SLOTS(X, 3) \
    EIGHT_SLOTS(X, 4) EIGHT_SLOTS(X, 5) EIGHT_SLOTS(X, 6) EIGHT_SLOTS(X, 7)
/* clang-format on */

static _Atomic(procedure *) operations[SLOT_COUNT], handlers[SLOT_COUNT];

/*
 * Returns the slot in [first, first + count) that holds `fortran`, using a free one if necessary,
 * or -1 if all are occupied.
 */
static int acquire_trampoline_slot(_Atomic(procedure *) *slots, int first, int count,
                                   procedure *fortran, const char *role)
{
    for (int slot = first; slot < first + count; slot++) {
        procedure *occupant = nullptr;
        if (atomic_compare_exchange_strong(&slots[slot], &occupant, fortran) || occupant == fortran)
            return slot;
    }
    fprintf(stderr, "mini_mpi: at most %d different Fortran procedures can be %s\n", count, role);
    return -1;
}

/* `count` points to an int or an MPI_Count, and needs no conversion. */
__attribute__((noinline)) static void call_fortran_operation(void *in, void *inout, void *count,
                                                             MPI_Datatype *datatype, int slot)
{
    int type = PMPI_Type_toint(*datatype);
    ((void (*)(void *, void *, void *, int *))operations[slot])(in, inout, count, &type);
}

enum { HANDLERS_PER_KIND = SLOT_COUNT / (ERRHANDLER_Win + 1) };

__attribute__((noinline)) static void call_fortran_errhandler(void *object, int *code, int slot)
{
    enum errhandler_object_kind kind = slot / HANDLERS_PER_KIND;
    int handle = kind == ERRHANDLER_Comm      ? PMPI_Comm_toint(*(MPI_Comm *)object)
                 : kind == ERRHANDLER_File    ? PMPI_File_toint(*(MPI_File *)object)
                 : kind == ERRHANDLER_Session ? PMPI_Session_toint(*(MPI_Session *)object)
                                              : PMPI_Win_toint(*(MPI_Win *)object);
    ((void (*)(int *, int *))handlers[slot])(&handle, code);
}

#define DEFINE_TRAMPOLINES(slot)                                                                   \
    static void operation_##slot(void *in, void *inout, void *count, MPI_Datatype *datatype)       \
    {                                                                                              \
        call_fortran_operation(in, inout, count, datatype, slot);                                  \
    }                                                                                              \
    static void handler_##slot(void *object, int *code, ...)                                       \
    {                                                                                              \
        call_fortran_errhandler(object, code, slot);                                               \
    }
#define TRAMPOLINE_ENTRY(slot) {(procedure *)operation_##slot, (procedure *)handler_##slot},

EACH_SLOT(DEFINE_TRAMPOLINES)

static const struct {
    procedure *operation, *handler;
} trampolines[SLOT_COUNT] = {EACH_SLOT(TRAMPOLINE_ENTRY)};

procedure *mini_mpi_wrap_operation(procedure *fortran)
{
    int slot = acquire_trampoline_slot(operations, 0, SLOT_COUNT, fortran, "reduction operations");
    return slot < 0 ? nullptr : trampolines[slot].operation;
}

procedure *mini_mpi_wrap_errhandler(procedure *fortran, enum errhandler_object_kind kind)
{
    int slot = acquire_trampoline_slot(handlers, (int)kind * HANDLERS_PER_KIND, HANDLERS_PER_KIND,
                                       fortran, "error handlers for one kind of object");
    return slot < 0 ? nullptr : trampolines[slot].handler;
}

struct fortran_grequest {
    procedure *query, *release, *cancel;
    MPI_Aint extra_state, last_state;
    MPI_Aint *variable; /* the program's argument, which may be out of scope */
};

/*
 * The standard passes `extra_state` by value, but other MPIs pass it by reference. Only a program
 * that relies on the reference modifies the state, so `*variable` is written only after a change.
 */
static int write_back_extra_state(struct fortran_grequest *request, int error)
{
    if (request->extra_state != request->last_state)
        *request->variable = request->last_state = request->extra_state;
    return error;
}

static int query_fortran_grequest(void *state, MPI_Status *status)
{
    struct fortran_grequest *request = state;
    int error = MPI_SUCCESS;
    ((void (*)(MPI_Aint *, MPI_Status *, int *))request->query)(&request->extra_state, status,
                                                                &error);
    return write_back_extra_state(request, error);
}

static int free_fortran_grequest(void *state)
{
    struct fortran_grequest *request = state;
    int error = MPI_SUCCESS;
    ((void (*)(MPI_Aint *, int *))request->release)(&request->extra_state, &error);
    write_back_extra_state(request, error);
    free(request);
    return error;
}

static int cancel_fortran_grequest(void *state, int complete)
{
    struct fortran_grequest *request = state;
    int error = MPI_SUCCESS, logical = complete != 0;
    ((void (*)(MPI_Aint *, int *, int *))request->cancel)(&request->extra_state, &logical, &error);
    return write_back_extra_state(request, error);
}

int mini_mpi_start_grequest(typeof(MPI_Grequest_start) *start, procedure *query, procedure *release,
                            procedure *cancel, MPI_Aint *extra_state, MPI_Request *request)
{
    struct fortran_grequest *state = mini_mpi_allocate(1, sizeof *state);
    *state =
        (struct fortran_grequest){query, release, cancel, *extra_state, *extra_state, extra_state};
    int error = start(query_fortran_grequest, free_fortran_grequest, cancel_fortran_grequest, state,
                      request);
    if (error)
        free(state);
    return error;
}
