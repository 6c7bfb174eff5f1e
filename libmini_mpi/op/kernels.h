/* The reduction kernels of the predefined operations, by format, operation and instruction set. */
#pragma once

#include "libmini_mpi/datatype/predefined.h"
#include "libmini_mpi/layout/instruction_set.h"
#include "libmini_mpi/op/op.h"

typedef void reduction_kernel(void *out, const void *left, const void *right, int64_t count,
                              const struct reduction_op *self);

extern reduction_kernel *const reduction_kernels[FORMAT_COUNT][OP_REPLACE][ISA_AVX512 + 1];

static inline reduction_kernel *get_reduction_kernel(enum value_format format, enum op_index op)
{
    assert(op < OP_REPLACE && reduction_kernels[format][op][ISA_BASELINE]);
    return reduction_kernels[format][op][min(instruction_set, ISA_AVX512)];
}
