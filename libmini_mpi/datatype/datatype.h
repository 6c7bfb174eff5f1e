/* A datatype: its constructor arguments, its bounds, and the layout that commit compiles. */
#pragma once

#include "libmini_mpi/core/object.h"

enum { DATATYPE_MAX_DEPTH = 1000 };

/* A digest of a sequence of basic types. It does not depend on how the datatype was constructed. */
struct type_signature {
    int64_t bytes, element_count;
    uint64_t hash, scale;
};

struct datatype {
    struct object object;
    int64_t size;
    int64_t lb, extent;
    int64_t true_lb, true_extent;
    bool committed;
    /* Any count of elements is one contiguous run, in type-map order, that starts at true_lb. */
    bool is_contiguous;
    bool resized;  /* the type map has lb and ub markers, which determine lb and extent */
    uint8_t index; /* of a predefined type, in predefined_datatypes */
    int alignment, depth;
    /* The only predefined type in the type map; null if there are several. A pair is one type. */
    struct datatype *basic;
    const struct layout *layout;         /* of an unbounded array; unused if is_contiguous */
    const struct layout *element_layout; /* of one element; may be null */
    int64_t layout_offset;               /* of both layouts, from the buffer's address */
    struct type_contents *contents;      /* null for a predefined type other than a pair */
    int64_t external_size;               /* size in external32 */
};

/* The (buffer, count, datatype) arguments of an MPI call, already validated by the bindings. */
struct buffer {
    void *address;
    int64_t count;
    struct datatype *type;
};

static inline int64_t buffer_get_bytes(const struct buffer *buffer)
{
    return buffer->count * buffer->type->size;
}

/* The data of `count` elements lies in [start, end), relative to the buffer's address. */
static inline int64_t datatype_get_data_start(const struct datatype *type, int64_t count)
{
    return count ? type->true_lb + min(0, (count - 1) * type->extent) : 0;
}

static inline int64_t datatype_get_data_end(const struct datatype *type, int64_t count)
{
    return count ? type->true_lb + type->true_extent + max(0, (count - 1) * type->extent) : 0;
}

void datatype_commit(struct datatype *type);

/*
 * Creates a committed type that covers `buffers` in order, for use with count 1 at MPI_BOTTOM. The
 * caller frees it with object_release.
 */
int datatype_create_from_buffers(int64_t count, const struct buffer *buffers,
                                 struct datatype **result);

/*
 * The signature of the first `bytes` of an array of `type`. Signatures are compared by `hash`. The
 * result covers fewer than `bytes` if those end inside a basic type.
 */
struct type_signature datatype_get_signature(const struct datatype *type, int64_t bytes);

struct type_signature signature_repeat(struct type_signature element, int64_t count);

/* The size of the first `element_count` basic elements of an array of `type`; -1 on overflow. */
int64_t datatype_elements_to_bytes(const struct datatype *type, int64_t element_count);

/* Writes a text such as "3 x {MPI_INT, 2 x MPI_DOUBLE}", truncated with "..." to `capacity`. */
void datatype_describe(const struct datatype *type, int64_t count, char *text, size_t capacity);

/* Whether the byte displacements of `count` elements strictly increase, so that none overlap. */
bool datatype_is_ascending(const struct datatype *type, int64_t count);

/* A type from MPI_Type_create_f90_* is built like a duplicate, but counts as predefined. */
bool datatype_is_f90(const struct datatype *type);
