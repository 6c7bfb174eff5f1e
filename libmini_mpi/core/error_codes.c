/* The predefined error classes, and the classes, codes and strings that a program adds. */
#include "libmini_mpi/core/error_codes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libmini_mpi/core/functions.h"

struct error_code {
    int code, class; /* equal if the code is a class */
    const char *text;
};

#define CLASS(name, meaning) {name, name, #name ": " meaning}

static const struct error_code predefined_codes[] = {
    CLASS(MPI_SUCCESS, "no error"),
    CLASS(MPI_ERR_BUFFER, "invalid buffer"),
    CLASS(MPI_ERR_COUNT, "invalid count"),
    CLASS(MPI_ERR_TYPE, "invalid datatype"),
    CLASS(MPI_ERR_TAG, "invalid tag"),
    CLASS(MPI_ERR_COMM, "invalid communicator"),
    CLASS(MPI_ERR_RANK, "invalid rank"),
    CLASS(MPI_ERR_REQUEST, "invalid request"),
    CLASS(MPI_ERR_ROOT, "invalid root"),
    CLASS(MPI_ERR_GROUP, "invalid group"),
    CLASS(MPI_ERR_OP, "invalid operation"),
    CLASS(MPI_ERR_TOPOLOGY, "invalid topology"),
    CLASS(MPI_ERR_DIMS, "invalid dimensions"),
    CLASS(MPI_ERR_ARG, "invalid argument"),
    CLASS(MPI_ERR_UNKNOWN, "unknown error"),
    CLASS(MPI_ERR_TRUNCATE, "message truncated"),
    CLASS(MPI_ERR_OTHER, "error of no other class"),
    CLASS(MPI_ERR_INTERN, "internal error"),
    CLASS(MPI_ERR_PENDING, "request still pending"),
    CLASS(MPI_ERR_IN_STATUS, "the error is in a status"),
    CLASS(MPI_ERR_ACCESS, "permission denied"),
    CLASS(MPI_ERR_AMODE, "invalid access mode"),
    CLASS(MPI_ERR_ASSERT, "invalid assertion"),
    CLASS(MPI_ERR_BAD_FILE, "invalid file name"),
    CLASS(MPI_ERR_BASE, "invalid base address"),
    CLASS(MPI_ERR_CONVERSION, "data conversion failed"),
    CLASS(MPI_ERR_DISP, "invalid displacement"),
    CLASS(MPI_ERR_DUP_DATAREP, "data representation already defined"),
    CLASS(MPI_ERR_FILE_EXISTS, "file exists"),
    CLASS(MPI_ERR_FILE_IN_USE, "file in use"),
    CLASS(MPI_ERR_FILE, "invalid file"),
    CLASS(MPI_ERR_INFO_KEY, "invalid info key"),
    CLASS(MPI_ERR_INFO_NOKEY, "no such info key"),
    CLASS(MPI_ERR_INFO_VALUE, "invalid info value"),
    CLASS(MPI_ERR_INFO, "invalid info object"),
    CLASS(MPI_ERR_IO, "input or output failed"),
    CLASS(MPI_ERR_KEYVAL, "invalid attribute key"),
    CLASS(MPI_ERR_LOCKTYPE, "invalid lock type"),
    CLASS(MPI_ERR_NAME, "no such service name"),
    CLASS(MPI_ERR_NO_MEM, "out of memory"),
    CLASS(MPI_ERR_NOT_SAME, "ranks disagree in a collective call"),
    CLASS(MPI_ERR_NO_SPACE, "no space left"),
    CLASS(MPI_ERR_NO_SUCH_FILE, "no such file"),
    CLASS(MPI_ERR_PORT, "invalid port name"),
    CLASS(MPI_ERR_QUOTA, "quota exceeded"),
    CLASS(MPI_ERR_READ_ONLY, "read-only file or file system"),
    CLASS(MPI_ERR_RMA_ATTACH, "memory cannot be attached"),
    CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(MPI_ERR_RMA_RANGE, "access outside the window"),
    CLASS(MPI_ERR_RMA_SHARED, "memory cannot be shared"),
    CLASS(MPI_ERR_RMA_SYNC, "invalid window synchronization"),
    CLASS(MPI_ERR_SERVICE, "invalid service name"),
    CLASS(MPI_ERR_SIZE, "invalid size"),
    CLASS(MPI_ERR_SPAWN, "processes cannot be spawned"),
    CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(MPI_ERR_WIN, "invalid window"),
    CLASS(MPI_ERR_RMA_FLAVOR, "invalid window flavor"),
    CLASS(MPI_ERR_PROC_ABORTED, "a process has aborted"),
    CLASS(MPI_ERR_VALUE_TOO_LARGE, "value too large to store"),
    CLASS(MPI_ERR_SESSION, "invalid session"),
    CLASS(MPI_ERR_ERRHANDLER, "invalid error handler"),
    CLASS(MPI_ERR_ABI, "the ABI setting cannot be changed"),
    CLASS(MPI_T_ERR_CANNOT_INIT, "the tool interface cannot start"),
    CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible now"),
    CLASS(MPI_T_ERR_NOT_INITIALIZED, "the tool interface is not initialized"),
    CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported"),
    CLASS(MPI_T_ERR_MEMORY, "out of memory"),
    CLASS(MPI_T_ERR_INVALID, "invalid argument"),
    CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index"),
    CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item"),
    CLASS(MPI_T_ERR_INVALID_SESSION, "invalid session"),
    CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid handle"),
    CLASS(MPI_T_ERR_INVALID_NAME, "invalid name"),
    CLASS(MPI_T_ERR_OUT_OF_HANDLES, "no more handles"),
    CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "no more sessions"),
    CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    CLASS(MPI_T_ERR_CVAR_SET_NEVER, "the variable cannot be set"),
    CLASS(MPI_T_ERR_PVAR_NO_WRITE, "the variable cannot be written"),
    CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
    CLASS(MPI_ERR_LASTCODE, "the last predefined code"),
};

/* Entry i has the code FIRST_ADDED_CODE + i, or 0 once it has been removed. */
enum { FIRST_ADDED_CODE = MPI_ERR_LASTCODE + 1 };
static struct added_code {
    int code, class;
    int code_count; /* of a class: the number of other codes in it */
    char *text;
} *added_codes;
static int added_count;

int last_error_class = MPI_ERR_LASTCODE;

static struct added_code *find_added_code(int code)
{
    bool in_range = code >= FIRST_ADDED_CODE && code - FIRST_ADDED_CODE < added_count;
    return in_range && added_codes[code - FIRST_ADDED_CODE].code
               ? &added_codes[code - FIRST_ADDED_CODE]
               : nullptr;
}

static bool find_error_code(int code, struct error_code *result)
{
    const struct added_code *entry = find_added_code(code);
    if (entry) {
        *result = (struct error_code){code, entry->class, entry->text ? entry->text : ""};
        return true;
    }
    for (int i = 0; i < LENGTH(predefined_codes); i++) {
        if (predefined_codes[i].code == code) {
            *result = predefined_codes[i];
            return true;
        }
    }
    return false;
}

void error_code_describe(int code, char text[MPI_MAX_ERROR_STRING])
{
    struct error_code entry;
    if (find_error_code(code, &entry) && entry.text[0])
        snprintf(text, MPI_MAX_ERROR_STRING, "%s", entry.text);
    else
        snprintf(text, MPI_MAX_ERROR_STRING, "error code %d", code);
}

static int check_error_code(int errorcode, struct error_code *entry)
{
    if (!find_error_code(errorcode, entry))
        return fail(MPI_ERR_ARG, "errorcode is %d, which is not an error code", errorcode);
    return MPI_SUCCESS;
}

int mpi_error_class(int errorcode, int *errorclass)
{
    struct error_code entry;
    TRY(check_error_code(errorcode, &entry));
    *errorclass = entry.class;
    return MPI_SUCCESS;
}

int mpi_error_string(int errorcode, char *string, int *resultlen)
{
    struct error_code entry;
    TRY(check_error_code(errorcode, &entry));
    snprintf(string, MPI_MAX_ERROR_STRING, "%s%s", entry.text,
             errorcode < FIRST_ADDED_CODE ? get_last_error_text(errorcode) : "");
    *resultlen = (int)strlen(string);
    return MPI_SUCCESS;
}

static struct added_code *append_error_code(void)
{
    added_codes = reallocate(added_codes, added_count + 1, sizeof *added_codes);
    added_codes[added_count] = (struct added_code){.code = FIRST_ADDED_CODE + added_count};
    return &added_codes[added_count++];
}

int mpi_add_error_class(int *errorclass)
{
    struct added_code *entry = append_error_code();
    *errorclass = last_error_class = entry->class = entry->code;
    return MPI_SUCCESS;
}

int mpi_add_error_code(int errorclass, int *errorcode)
{
    struct error_code class;
    if (errorclass == MPI_SUCCESS || !find_error_code(errorclass, &class) ||
        class.class != errorclass)
        return fail(MPI_ERR_ARG, "errorclass is %d, which is not an error class", errorclass);
    struct added_code *entry = append_error_code(), *added_class = find_added_code(errorclass);
    entry->class = errorclass;
    if (added_class)
        added_class->code_count++;
    *errorcode = entry->code;
    return MPI_SUCCESS;
}

static int check_added_code(int code, const char *name, struct added_code **entry)
{
    *entry = find_added_code(code);
    if (!*entry)
        return fail(MPI_ERR_ARG, "%s is %d, which the program has not added", name, code);
    return MPI_SUCCESS;
}

int mpi_add_error_string(int errorcode, const char *string)
{
    struct added_code *entry;
    TRY(check_added_code(errorcode, "errorcode", &entry));
    if (strlen(string) >= MPI_MAX_ERROR_STRING)
        return fail(MPI_ERR_ARG, "string has %zu characters, but the limit is %d", strlen(string),
                    MPI_MAX_ERROR_STRING - 1);
    free(entry->text);
    entry->text = duplicate_string(string);
    return MPI_SUCCESS;
}

int mpi_remove_error_string(int errorcode)
{
    struct added_code *entry;
    TRY(check_added_code(errorcode, "errorcode", &entry));
    if (!entry->text)
        return fail(MPI_ERR_ARG, "errorcode is %d, which has no error string", errorcode);
    free(entry->text);
    entry->text = nullptr;
    return MPI_SUCCESS;
}

static int remove_added_code(int code, const char *name, bool is_class)
{
    struct added_code *entry;
    TRY(check_added_code(code, name, &entry));
    if ((entry->class == code) != is_class)
        return fail(MPI_ERR_ARG, "%s is %d, which is %s error class", name, code,
                    is_class ? "not an" : "an");
    if (entry->text || entry->code_count > 0)
        return fail(MPI_ERR_ARG, "%s is %d, which still has %s", name, code,
                    entry->text ? "an error string" : "error codes");
    struct added_code *class = find_added_code(entry->class);
    if (class && !is_class)
        class->code_count--;
    *entry = (struct added_code){};
    while (added_count > 0 && !added_codes[added_count - 1].code)
        added_count--;
    return MPI_SUCCESS;
}

int mpi_remove_error_code(int errorcode)
{
    return remove_added_code(errorcode, "errorcode", false);
}

int mpi_remove_error_class(int errorclass)
{
    TRY(remove_added_code(errorclass, "errorclass", true));
    last_error_class = FIRST_ADDED_CODE + added_count - 1;
    while (last_error_class >= FIRST_ADDED_CODE &&
           added_codes[last_error_class - FIRST_ADDED_CODE].class != last_error_class)
        last_error_class--;
    return MPI_SUCCESS;
}
