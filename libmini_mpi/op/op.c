/* The predefined operations, and which datatypes each applies to. */
#include "libmini_mpi/op/op.h"

#include "libmini_mpi/core/error.h"
#include "libmini_mpi/op/kernels.h"
#include "libmini_mpi/op/user.h"
#include "shm/base/copy.h"

struct op predefined_ops[PREDEFINED_OP_COUNT] = {
#define X(name)                                                                                    \
    {.object = {.kind = OBJECT_OP, .predefined = true},                                            \
     .index = OP_##name,                                                                           \
     .commutative = OP_##name < OP_REPLACE},
    PREDEFINED_OPS(X)
#undef X
};

const char *const op_names[PREDEFINED_OP_COUNT] = {
#define X(name) "MPI_" #name,
    PREDEFINED_OPS(X)
#undef X
};

/* Bit masks over enum op_index. */
enum {
    ARITHMETIC_OPS = 1 << OP_SUM | 1 << OP_PROD,
    ORDERING_OPS = 1 << OP_MIN | 1 << OP_MAX,
    BITWISE_OPS = 1 << OP_BAND | 1 << OP_BOR | 1 << OP_BXOR,
    LOGICAL = 1 << OP_LAND | 1 << OP_LOR | 1 << OP_LXOR,
    LOCATION_OPS = 1 << OP_MINLOC | 1 << OP_MAXLOC,
};

static const int valid_ops_by_family[] = {
    [FAMILY_NONE] = 0,
    [FAMILY_C_INTEGER] = ARITHMETIC_OPS | ORDERING_OPS | BITWISE_OPS | LOGICAL,
    [FAMILY_FORTRAN_INTEGER] = ARITHMETIC_OPS | ORDERING_OPS | BITWISE_OPS,
    [FAMILY_ADDRESS] = ARITHMETIC_OPS | ORDERING_OPS | BITWISE_OPS | LOGICAL,
    [FAMILY_REAL] = ARITHMETIC_OPS | ORDERING_OPS,
    [FAMILY_COMPLEX] = ARITHMETIC_OPS,
    [FAMILY_LOGICAL] = LOGICAL,
    [FAMILY_BYTE] = BITWISE_OPS,
    [FAMILY_PAIR] = LOCATION_OPS,
};

COLD static int report_invalid_op(const struct op *op, const struct datatype *type)
{
    const char *name = op_names[op->index];
    if (!type->basic)
        return fail(MPI_ERR_OP,
                    "op is %s, but datatype does not consist of a single predefined type", name);
    if (op->index >= OP_REPLACE)
        return fail(MPI_ERR_OP, "op is %s, which is for one-sided accumulates only", name);
    return fail(MPI_ERR_OP, "op is %s, which is not defined for %s", name,
                datatype_get_traits(type->basic)->name);
}

int op_get_reduction(struct op *op, struct datatype *type, struct reduction_op *out)
{
    if (unlikely(!op->object.predefined)) {
        *out = (struct reduction_op){.combine = reduce_with_user_function,
                                     .element_bytes = max(type->size, 1),
                                     .commutative = op->commutative,
                                     .op = op,
                                     .type = type};
        return MPI_SUCCESS;
    }
    const struct datatype *basic = type->basic;
    if (unlikely(!basic ||
                 !(valid_ops_by_family[datatype_get_traits(basic)->family] >> op->index & 1)))
        return report_invalid_op(op, type);
    *out = (struct reduction_op){
        .combine = get_reduction_kernel(datatype_get_traits(basic)->format, op->index),
        .element_bytes = basic->size,
        .commutative = true,
        .id = 1 + op->index};
    return MPI_SUCCESS;
}

static void copy_selected_operand(void *out, const void *left, const void *right, int64_t count,
                                  const struct reduction_op *self)
{
    const void *selected = self->op == OP(REPLACE) ? right : left;
    if (out != selected)
        copy_bytes(out, selected, count * self->element_bytes);
}

int op_get_accumulate_reduction(struct op *op, struct datatype *type, struct reduction_op *out)
{
    if (unlikely(!op->object.predefined))
        return fail(
            MPI_ERR_OP,
            "op is user-defined, but one-sided accumulates accept predefined operations only");
    if (op->index < OP_REPLACE || !type->basic)
        return op_get_reduction(op, type, out);
    *out = (struct reduction_op){.combine = copy_selected_operand,
                                 .element_bytes = type->basic->size,
                                 .id = 1 + op->index,
                                 .op = op};
    return MPI_SUCCESS;
}
