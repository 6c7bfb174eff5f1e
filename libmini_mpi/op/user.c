/*
 * A user function computes inout = in op inout on whole elements in the datatype's layout. Packed
 * arrays that already have that layout are passed directly; others are unpacked to scratch buffers.
 */
#include "libmini_mpi/op/user.h"

#include <limits.h>
#include <stdlib.h>

#include "libmini_mpi/core/callback.h"
#include "libmini_mpi/op/op.h"
#include "libmini_mpi/pack/cursor.h"

/* SCRATCH_BYTES is per operand. A larger element gets a heap buffer. */
enum { SCRATCH_BYTES = 8192, MAX_ALIGNMENT = alignof(max_align_t) };

struct op_callback {
    const struct op *op;
    void *in, *inout;
    int count;
    struct datatype *type;
};

static void invoke_op(void *argument)
{
    const struct op_callback *call = argument;
    call->op->call(call->op, call->in, call->inout, call->count, call->type);
}

void call_user_function(const struct op *op, void *in, void *inout, int count,
                        struct datatype *type, void (*cleanup)(void *))
{
    callback_run(invoke_op, cleanup, &(struct op_callback){op, in, inout, count, type});
}

/* Other ranks wait for this rank's remaining steps, and later collectives depend on its state. */
static void abort_collective(void *)
{
    die("the user_fn of an operation exited by an exception or longjmp, so its collective cannot "
        "complete");
}

/* The user function may cast an element to a C struct that is aligned more than its basic types. */
static bool is_element_aligned(const void *packed, const struct datatype *type)
{
    int64_t alignment = min(type->extent & -type->extent, MAX_ALIGNMENT);
    return (((intptr_t)packed - type->true_lb) & (alignment - 1)) == 0;
}

static void call_in_place(const struct op *op, struct datatype *type, char *out, const char *left,
                          const char *right, int64_t count)
{
    /* Work in chunks, so that the bytes copied to `out` are still cached when the function runs. */
    int64_t chunk_capacity = out == right ? INT_MAX : max(1, 2 * SCRATCH_BYTES / type->size);
    for (int64_t done_count = 0; done_count < count; done_count += chunk_capacity) {
        int64_t offset = done_count * type->size, length = min(chunk_capacity, count - done_count);
        if (out != right)
            copy_bytes(out + offset, right + offset, length * type->size);
        call_user_function(op, (void *)((intptr_t)left + offset - type->true_lb),
                           (void *)((intptr_t)out + offset - type->true_lb), length, type,
                           abort_collective);
    }
}

static void call_on_scratch(const struct op *op, struct datatype *type, char *out, const char *left,
                            const char *right, int64_t count)
{
    /* A function that assigns whole structs also accesses their padding; allow up to PAGE bytes. */
    int64_t low = min(type->true_lb, type->lb + min(type->extent, 0));
    int64_t high = max(type->true_lb + type->true_extent, type->lb + max(type->extent, 0));
    low = max(low, type->true_lb - PAGE);
    high = min(high, type->true_lb + type->true_extent + PAGE);
    int64_t step = llabs(type->extent), chunk_capacity = 1;
    if (step > 0 && high - low < SCRATCH_BYTES)
        chunk_capacity = min(count, 1 + (SCRATCH_BYTES - (high - low)) / step);
    low = (low + min(0, (chunk_capacity - 1) * type->extent)) & -MAX_ALIGNMENT;
    high += max(0, (chunk_capacity - 1) * type->extent);
    int64_t operand_bytes = round_up(high - low, MAX_ALIGNMENT);

    alignas(MAX_ALIGNMENT) char stack_scratch[2 * (SCRATCH_BYTES + MAX_ALIGNMENT)];
    char *scratch = 2 * operand_bytes <= (int64_t)sizeof stack_scratch
                        ? stack_scratch
                        : reallocate(nullptr, 2, operand_bytes);
    void *in = (void *)((intptr_t)scratch - low), *inout = (void *)((intptr_t)in + operand_bytes);
    for (int64_t done_count = 0; done_count < count; done_count += chunk_capacity) {
        int64_t offset = done_count * type->size, length = min(chunk_capacity, count - done_count);
        struct cursor in_cursor = cursor_make(&(struct buffer){in, length, type});
        struct cursor inout_cursor = cursor_make(&(struct buffer){inout, length, type}),
                      result = inout_cursor;
        cursor_unpack(&in_cursor, left + offset, in_cursor.end);
        cursor_unpack(&inout_cursor, right + offset, inout_cursor.end);
        call_user_function(op, in, inout, length, type, abort_collective);
        cursor_pack(&result, out + offset, result.end);
    }
    if (scratch != stack_scratch)
        free(scratch);
}

void reduce_with_user_function(void *out, const void *left, const void *right, int64_t count,
                               const struct reduction_op *self)
{
    struct datatype *type = self->type;
    if (count == 0 || type->size == 0)
        return;
    if (type->is_contiguous && out != left && is_element_aligned(left, type) &&
        is_element_aligned(out, type))
        call_in_place(self->op, type, out, left, right, count);
    else
        call_on_scratch(self->op, type, out, left, right, count);
}
