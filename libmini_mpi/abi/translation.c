/* The tables of predefined handles, and the translations that are too rare to inline. */
#include "libmini_mpi/abi/translation.h"

#include <stdio.h>
#include <string.h>

#include "libmini_mpi/abi/overrides.h"
#include "libmini_mpi/api/loaded_abi.h"
#include "libmini_mpi/datatype/datatype.h"

/* Every predefined handle's Fortran value is below this, unless HANDLES_ARE_INTEGERS. */
enum { INTEGER_LIMIT = 128 };

/* Marks an imported value that is not a handle. The other bits are the program's value. */
static const uintptr_t invalid_handle_flag = (uintptr_t)1 << 63;

struct import_slot import_table[1 << IMPORT_TABLE_BITS];

/* 1 + an index into predefined_handles, or 0. */
static uint8_t row_by_standard[PREDEFINED_HANDLE_COUNT];
static uint8_t row_by_integer[OBJECT_WIN + 1][INTEGER_LIMIT];

/* Returns the slot of `value`, or the empty slot where it belongs. */
static struct import_slot *find_import_slot(intptr_t value)
{
    uint32_t index = hash_handle(value);
    while (import_table[index].standard && import_table[index].value != value)
        index = (index + 1) % LENGTH(import_table);
    return &import_table[index];
}

/* Registers a copy of a predefined datatype, under a handle that the standard ABI leaves unused. */
static uint16_t copy_predefined_datatype(const struct predefined_handle *handle)
{
    static uint16_t last_index = PREDEFINED_HANDLE_COUNT;
    uint16_t index = --last_index;
    assert(handle->kind == OBJECT_DATATYPE && predefined_slots[index].kind == OBJECT_NONE);
    struct datatype *copy = allocate(1, sizeof *copy);
    *copy = *(struct datatype *)predefined_slots[handle->standard].object;
    copy->object.name = duplicate_string(handle->name);
    predefined_slots[index] =
        (struct handle_slot){.handle = index, .kind = OBJECT_DATATYPE, .object = &copy->object};
    return index;
}

/* The addresses of Open MPI's objects are known only after relocation. */
__attribute__((constructor)) static void index_predefined_handles(void)
{
    claim_process_for_abi(FOREIGN_ABI_NAME);
    for (int row = 0; predefined_handles[row].name; row++) {
        const struct predefined_handle *handle = &predefined_handles[row];
        if (!HANDLES_ARE_INTEGERS)
            row_by_integer[handle->kind][handle->integer] = row + 1;
        if (!handle->standard)
            continue;
        uintptr_t standard = handle->is_copy ? copy_predefined_datatype(handle) : handle->standard;
        row_by_standard[standard] = row + 1;
        /* MPICH's MPI_FILE_NULL is 0, which in other arguments is an uninitialized handle. */
        if (handle->value)
            *find_import_slot(handle->value) =
                (struct import_slot){handle->value, (void *)standard};
    }
}

void *import_handle_slow(intptr_t value)
{
    void *standard = find_import_slot(value)->standard;
    return standard ? standard : (void *)(value | invalid_handle_flag);
}

intptr_t export_predefined_handle(uintptr_t handle)
{
    assert(row_by_standard[handle]);
    return predefined_handles[row_by_standard[handle] - 1].value;
}

static const struct predefined_handle *find_predefined_handle(intptr_t value)
{
    for (const struct predefined_handle *handle = predefined_handles; handle->name; handle++)
        if (handle->value == value)
            return handle;
    return nullptr;
}

int reject_foreign_handle(enum object_kind kind, const void *handle, const char *name,
                          int64_t index)
{
    if (!((uintptr_t)handle & invalid_handle_flag)) {
        set_invalid_handle_message(kind, handle, name, index);
        return kind_traits[kind].error_class;
    }
    char subscript[24] = "";
    if (index >= 0)
        snprintf(subscript, sizeof subscript, "[%" PRId64 "]", index);
    uintptr_t value = (uintptr_t)handle & ~invalid_handle_flag;
    const struct predefined_handle *predefined = find_predefined_handle((intptr_t)value);
    if (predefined && !predefined->standard)
        return fail(kind_traits[kind].error_class, "%s%s is %s, which mini_mpi does not support",
                    name, subscript, predefined->name);
    return fail(kind_traits[kind].error_class,
                "%s%s is 0x%" PRIxPTR ", which is not the handle of %s in the ABI of %s", name,
                subscript, value, kind_traits[kind].noun, FOREIGN_ABI_NAME);
}

int convert_handle_to_integer(enum object_kind kind, intptr_t value)
{
    if (HANDLES_ARE_INTEGERS)
        return (int)value;
    if (is_dynamic_handle(kind, value))
        return (int)decode_dynamic_handle(kind, value);
    uintptr_t standard = (uintptr_t)find_import_slot(value)->standard;
    const struct predefined_handle *handle =
        standard ? &predefined_handles[row_by_standard[standard] - 1]
                 : find_predefined_handle(value);
    return handle ? handle->integer : -1;
}

intptr_t convert_integer_to_handle(enum object_kind kind, int integer)
{
    if (HANDLES_ARE_INTEGERS)
        return integer;
    if (integer >= PREDEFINED_HANDLE_COUNT)
        return encode_dynamic_handle(kind, integer);
    int row = integer >= 0 && integer < INTEGER_LIMIT ? row_by_integer[kind][integer] : 0;
    return row ? predefined_handles[row - 1].value : 0;
}

/*
 * The codes that a program adds follow each ABI's MPI_ERR_LASTCODE. This exchanges the two ranges,
 * so that a code that a callback invents also survives a round trip.
 */
static int exchange_added_codes(int code)
{
    int low = min(MPI_ERR_LASTCODE, FOREIGN_MPI_ERR_LASTCODE);
    int high = max(MPI_ERR_LASTCODE, FOREIGN_MPI_ERR_LASTCODE), distance = high - low;
    if (code > low && code < high)
        return code + distance;
    return code > high && code - high < distance ? code - distance : code;
}

int import_error(int code)
{
    return import_error_class(exchange_added_codes(code));
}

int export_failure(int code)
{
    return exchange_added_codes(export_error_class(code));
}

int export_string(char *buffer, const char *text, int capacity)
{
    size_t length = strnlen(text, capacity - 1);
    memcpy(buffer, text, length);
    buffer[length] = '\0';
    return (int)length;
}
