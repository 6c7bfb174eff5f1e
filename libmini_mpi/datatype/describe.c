/* Formats a datatype's signature as text, for diagnostics. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "libmini_mpi/datatype/contents.h"
#include "libmini_mpi/datatype/predefined.h"

struct type_text {
    char *start;
    size_t length, capacity; /* once length reaches capacity, nothing more is written */
};

PRINTF_LIKE(2) static void append_type_text(struct type_text *text, const char *format, ...)
{
    if (text->length >= text->capacity)
        return;
    va_list arguments;
    va_start(arguments, format);
    text->length +=
        vsnprintf(text->start + text->length, text->capacity - text->length, format, arguments);
    va_end(arguments);
}

static void format_signature(struct type_text *text, const struct datatype *type, int64_t count)
{
    if (type->size == 0 && !type->basic) {
        append_type_text(text, "nothing");
        return;
    }
    /* Descend to the repeated unit: a predefined type, or a struct of several types. */
    const struct datatype *unit = type->basic ? type->basic : type;
    while (!unit->basic && !unit->contents->blocks.types)
        unit = unit->contents->blocks.type;
    count *= type->size / unit->size;
    if (count != 1)
        append_type_text(text, "%" PRId64 " x ", count);
    if (unit->basic) {
        append_type_text(text, "%s", datatype_get_traits(unit)->name);
        return;
    }
    const struct block_list *blocks = &unit->contents->blocks;
    const char *separator = "{";
    for (int64_t i = 0; i < blocks->count && text->length < text->capacity; i++) {
        struct type_block block = block_list_get(blocks, i);
        if (block.length == 0 || block.type->size == 0)
            continue;
        append_type_text(text, "%s", separator);
        format_signature(text, block.type, block.length);
        separator = ", ";
    }
    append_type_text(text, "}");
}

void datatype_describe(const struct datatype *type, int64_t count, char *text, size_t capacity)
{
    struct type_text output = {text, 0, capacity};
    format_signature(&output, type, count);
    if (output.length >= capacity && capacity >= sizeof "...")
        memcpy(text + capacity - sizeof "...", "...", sizeof "...");
}
