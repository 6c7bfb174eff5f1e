/* Adapters for attribute callbacks, and the values of predefined attributes. */
#include <search.h>
#include <stdlib.h>

#include "libmini_mpi/abi/overrides.h"

/* The `extra_state` that the runtime has for a keyval. */
struct foreign_keyval {
    const struct object *keyval;
    void (*destroy)(struct object *keyval); /* the runtime's */
    any_function *copy, *delete;
    void *extra_state;
};

/* A tree of tsearch(3), by `keyval`. The process lock guards it. */
static void *foreign_keyvals;

static int compare_keyvals(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const struct foreign_keyval *)a)->keyval;
    uintptr_t second = (uintptr_t)((const struct foreign_keyval *)b)->keyval;
    return (first > second) - (first < second);
}

static void destroy_keyval(struct object *keyval)
{
    struct foreign_keyval key = {.keyval = keyval};
    struct foreign_keyval *state = *(void **)tfind(&key, &foreign_keyvals, compare_keyvals);
    tdelete(&key, &foreign_keyvals, compare_keyvals);
    state->destroy(keyval);
    free(state);
}

static struct foreign_keyval *create_state(any_function *copy, any_function *delete,
                                           void *extra_state)
{
    struct foreign_keyval *state = allocate(1, sizeof *state);
    *state = (struct foreign_keyval){.copy = copy, .delete = delete, .extra_state = extra_state};
    return state;
}

/* Makes the keyval of `key` free `state` when it is destroyed. */
static void attach_state(int key, struct foreign_keyval *state)
{
    struct object *keyval = handle_find(OBJECT_KEYVAL, (void *)(intptr_t)key);
    state->keyval = keyval;
    state->destroy = keyval->destroy;
    keyval->destroy = destroy_keyval;
    if (!tsearch(state, &foreign_keyvals, compare_keyvals))
        die("cannot allocate memory for keyval %d", key);
}

static int call_copy_function(foreign_handle handle, int key, const struct foreign_keyval *state,
                              void *value, void *copy, int *flag)
{
    return import_error(((int (*)(foreign_handle, int, void *, void *, void *, int *))state->copy)(
        handle, export_keyval(key), state->extra_state, value, copy, flag));
}

static int call_delete_function(foreign_handle handle, int key, void *value,
                                const struct foreign_keyval *state)
{
    return import_error(((int (*)(foreign_handle, int, void *, void *))state->delete)(
        handle, export_keyval(key), value, state->extra_state));
}

/* Defines foreign_mpi_comm_create_keyval and so on, each with adapters for its type of handle. */
#define DEFINE_CREATE_KEYVAL(stem, Stem, KIND)                                                     \
    typedef typeof(MPI_##KIND##_NULL) stem##_handle;                                               \
    static int copy_##stem##_attribute(stem##_handle handle, int key, void *state, void *value,    \
                                       void *copy, int *flag)                                      \
    {                                                                                              \
        return call_copy_function(EXPORT_HANDLE(KIND, handle), key, state, value, copy, flag);     \
    }                                                                                              \
    static int delete_##stem##_attribute(stem##_handle handle, int key, void *value, void *state)  \
    {                                                                                              \
        return call_delete_function(EXPORT_HANDLE(KIND, handle), key, value, state);               \
    }                                                                                              \
    int foreign_mpi_##stem##_create_keyval(MPI_##Stem##_copy_attr_function *copy,                  \
                                           MPI_##Stem##_delete_attr_function *delete, int *key,    \
                                           void *extra_state)                                      \
    {                                                                                              \
        struct foreign_keyval *state =                                                             \
            create_state((any_function *)copy, (any_function *)delete, extra_state);               \
        TRY(mpi_##stem##_create_keyval(copy ? copy_##stem##_attribute : nullptr,                   \
                                       delete ? delete_##stem##_attribute : nullptr, key, state)); \
        attach_state(*key, state);                                                                 \
        return MPI_SUCCESS;                                                                        \
    }

DEFINE_CREATE_KEYVAL(comm, Comm, COMM)
DEFINE_CREATE_KEYVAL(type, Type, DATATYPE)
DEFINE_CREATE_KEYVAL(win, Win, WIN)

/* Returns the address of `value` in static storage, for the values of the domains below. */
static int *get_constant_address(int value)
{
    static int constants[] = {-2, -1, 0, 1, 2, 3, 4};
    assert(value >= constants[0] && value - constants[0] < LENGTH(constants));
    return &constants[value - constants[0]];
}

int foreign_attribute_get(struct object *object, int key, void **value, int *found)
{
    static int last_used_code;
    TRY(attribute_get(object, key, value, found));
    if (!*found)
        return MPI_SUCCESS;
    const int *standard = *value;
    if (key == MPI_IO || key == MPI_HOST) {
        *value = get_constant_address(export_rank(*standard));
    } else if (key == MPI_WIN_CREATE_FLAVOR) {
        *value = get_constant_address(export_flavor(*standard));
    } else if (key == MPI_WIN_MODEL) {
        *value = get_constant_address(export_memory_model(*standard));
    } else if (key == MPI_LASTUSEDCODE) {
        last_used_code = export_error(*standard);
        *value = &last_used_code;
    }
    return MPI_SUCCESS;
}
