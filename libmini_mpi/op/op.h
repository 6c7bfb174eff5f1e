/* Reduction operations. OP(SUM) is the address of the object behind MPI_SUM. */
#pragma once

#include "colls/reduction_op.h"
#include "libmini_mpi/datatype/datatype.h"

#define PREDEFINED_OPS(X)                                                                          \
    X(SUM)                                                                                         \
    X(MIN)                                                                                         \
    X(MAX)                                                                                         \
    X(PROD) X(BAND) X(BOR) X(BXOR) X(LAND) X(LOR) X(LXOR) X(MINLOC) X(MAXLOC) X(REPLACE) X(NO_OP)

enum op_index {
#define X(name) OP_##name,
    PREDEFINED_OPS(X)
#undef X
        PREDEFINED_OP_COUNT
};

struct op {
    struct object object;
    enum op_index index; /* of a predefined operation */
    bool commutative;
    /* A user function, and the language-specific wrapper that calls it. */
    void (*function)(void);
    void (*call)(const struct op *op, void *in, void *inout, int count, struct datatype *type);
};

extern struct op predefined_ops[PREDEFINED_OP_COUNT];
extern const char *const op_names[PREDEFINED_OP_COUNT];

#define OP(name) (&predefined_ops[OP_##name])

/*
 * Binds `op` to `type` for a reduction; MPI_ERR_OP if `op` is not defined for `type`. An element is
 * one `type->basic` for a predefined operation and one `type` for a user-defined one. element_bytes
 * is its size, and at least 1 even for an empty type. *out holds no reference to `op` or `type`.
 */
int op_get_reduction(struct op *op, struct datatype *type, struct reduction_op *out);

/*
 * op_get_reduction for one-sided accumulates, where `left` is the target and `right` the origin.
 * MPI_REPLACE yields `right`, MPI_NO_OP yields `left`, and a user-defined `op` is an error.
 */
int op_get_accumulate_reduction(struct op *op, struct datatype *type, struct reduction_op *out);
