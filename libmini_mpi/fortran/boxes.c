/*
 * The lifetime of boxes. A keyval that C created has no callback that would free one, so the boxes
 * set on an object belong to its box table. That is an attribute too, whose callbacks share the
 * boxes with a duplicate of the object, as MPI_COMM_DUP_FN does, and release them with the object.
 */
#include "libmini_mpi/fortran/boxes.h"

#include <assert.h>
#include <search.h>

struct box {
    MPI_Aint value;
    int keyval; /* MPI_KEYVAL_INVALID for a copied box, which is in no table */
    _Atomic int reference_count;
};

struct box_table {
    void *boxes; /* a tree of tsearch(3), by keyval */
};

typedef int attribute_get_call(object_handle object, int keyval, void *attribute, int *flag);
typedef int copy_callback(object_handle object, int keyval, void *state, void *attribute,
                          void *copy, int *flag);
typedef int delete_callback(object_handle object, int keyval, void *attribute, void *state);
typedef int keyval_create_call(copy_callback *, delete_callback *, int *keyval, void *state);

#define OBJECT_CALLS(Kind, null)                                                                   \
    [ATTRIBUTE_##Kind] = {(object_handle)(null),                                                   \
                          (keyval_create_call *)PMPI_##Kind##_create_keyval,                       \
                          (attribute_get_call *)PMPI_##Kind##_get_attr,                            \
                          (attribute_set_call *)PMPI_##Kind##_set_attr,                            \
                          (attribute_delete_call *)PMPI_##Kind##_delete_attr}

static const struct {
    object_handle null_handle;
    keyval_create_call *create_keyval;
    attribute_get_call *get;
    attribute_set_call *set;
    attribute_delete_call *delete;
} object_calls[] = {OBJECT_CALLS(Comm, MPI_COMM_NULL), OBJECT_CALLS(Type, MPI_DATATYPE_NULL),
                    OBJECT_CALLS(Win, MPI_WIN_NULL)};

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static int compare_keyvals(const void *a, const void *b)
{
    int first = ((const struct box *)a)->keyval, second = ((const struct box *)b)->keyval;
    return (first > second) - (first < second);
}

static struct box *create_box(int keyval, MPI_Aint value)
{
    struct box *box = mini_mpi_allocate(1, sizeof *box);
    *box = (struct box){value, keyval, 1};
    return mini_mpi_insert_in_tree(&mini_mpi_process->boxes, box, compare_addresses);
}

static void release_box(void *attribute)
{
    struct box *box = attribute;
    assert(!box || box->reference_count > 0);
    if (!box || --box->reference_count > 0)
        return;
    lock_process_state();
    tdelete(box, &mini_mpi_process->boxes, compare_addresses);
    unlock_process_state();
    free(box);
}

bool mini_mpi_is_box(const void *attribute)
{
    return mini_mpi_find_in_tree(&mini_mpi_process->boxes, attribute, compare_addresses);
}

void *mini_mpi_create_copied_box(MPI_Aint value)
{
    return create_box(MPI_KEYVAL_INVALID, value);
}

void mini_mpi_release_if_copied_box(void *attribute)
{
    if (mini_mpi_is_box(attribute) && ((struct box *)attribute)->keyval == MPI_KEYVAL_INVALID)
        release_box(attribute);
}

/* The caller holds the process state's lock. */
static void add_to_box_table(struct box_table *table, struct box *box)
{
    if (!tsearch(box, &table->boxes, compare_keyvals))
        mini_mpi_abort_out_of_memory();
}

/* Releases the table's box for `keyval`, and stores `box` unless it is null. */
static void replace_in_box_table(struct box_table *table, int keyval, struct box *box)
{
    struct box key = {.keyval = keyval};
    lock_process_state();
    void **node = tfind(&key, &table->boxes, compare_keyvals);
    void *old_box = node ? *node : nullptr;
    tdelete(&key, &table->boxes, compare_keyvals);
    if (box)
        add_to_box_table(table, box);
    unlock_process_state();
    release_box(old_box);
}

static void share_box(const void *node, VISIT visit, void *table)
{
    struct box *box = *(struct box *const *)node;
    if (visit == postorder || visit == leaf) {
        box->reference_count++;
        add_to_box_table(table, box);
    }
}

static int copy_box_table(object_handle, int, void *, void *attribute, void *copy, int *flag)
{
    struct box_table *table = mini_mpi_allocate(1, sizeof *table);
    lock_process_state();
    twalk_r(((struct box_table *)attribute)->boxes, share_box, table);
    unlock_process_state();
    *(void **)copy = table;
    *flag = 1;
    return MPI_SUCCESS;
}

static int delete_box_table(object_handle, int, void *attribute, void *)
{
    tdestroy(((struct box_table *)attribute)->boxes, release_box);
    free(attribute);
    return MPI_SUCCESS;
}

/* Leaves `*table` unchanged if `object` has no box table. Returns an error code. */
static int find_box_table(enum attribute_object_kind kind, object_handle object,
                          struct box_table **table)
{
    int keyval = mini_mpi_process->box_table_keyvals[kind], is_found;
    return keyval == MPI_KEYVAL_INVALID ? MPI_SUCCESS
                                        : object_calls[kind].get(object, keyval, table, &is_found);
}

static int find_or_create_box_table(enum attribute_object_kind kind, object_handle object,
                                    struct box_table **table)
{
    int error = find_box_table(kind, object, table);
    if (error || *table)
        return error;
    bool is_new_keyval = false;
    pthread_mutex_lock(&mini_mpi_process->box_table_mutex);
    int keyval = mini_mpi_process->box_table_keyvals[kind];
    if (keyval == MPI_KEYVAL_INVALID) {
        error =
            object_calls[kind].create_keyval(copy_box_table, delete_box_table, &keyval, nullptr);
        mini_mpi_process->box_table_keyvals[kind] = keyval;
        is_new_keyval = true;
    }
    if (!error)
        error = find_box_table(kind, object, table);
    if (!error && !*table) {
        *table = mini_mpi_allocate(1, sizeof **table);
        error = object_calls[kind].set(object, keyval, *table);
    }
    pthread_mutex_unlock(&mini_mpi_process->box_table_mutex);
    if (is_new_keyval)
        mini_mpi_prevent_unload();
    return error;
}

/*
 * MPI deletes an object's attributes newest first, and a delete callback may read its box. So an
 * attribute that may be older than `table` is deleted and then set, instead of being overwritten.
 */
static int delete_if_older_than_table(enum attribute_object_kind kind, object_handle object,
                                      int keyval, struct box_table *table)
{
    if (mini_mpi_find_in_tree(&table->boxes, &(struct box){.keyval = keyval}, compare_keyvals))
        return MPI_SUCCESS;
    int is_found = 0;
    int error = object_calls[kind].get(object, keyval, &(void *){nullptr}, &is_found);
    return error || !is_found ? error : object_calls[kind].delete(object, keyval);
}

int mini_mpi_set_attribute(enum attribute_object_kind kind, attribute_set_call *call,
                           object_handle object, int keyval, MPI_Aint value)
{
    /* Forward invalid arguments to `call`, so that the error names the program's own MPI call. */
    if (object == object_calls[kind].null_handle || keyval == MPI_KEYVAL_INVALID)
        return call(object, keyval, nullptr);
    struct box_table *table = nullptr;
    int error = find_or_create_box_table(kind, object, &table);
    if (!error)
        error = delete_if_older_than_table(kind, object, keyval, table);
    if (error)
        return error;
    struct box *box = create_box(keyval, value);
    error = call(object, keyval, box);
    if (error)
        release_box(box);
    else
        replace_in_box_table(table, keyval, box);
    return error;
}

int mini_mpi_delete_attribute(enum attribute_object_kind kind, attribute_delete_call *call,
                              object_handle object, int keyval)
{
    struct box_table *table = nullptr;
    int error = call(object, keyval);
    if (!error && find_box_table(kind, object, &table) == MPI_SUCCESS && table)
        replace_in_box_table(table, keyval, nullptr);
    return error;
}
