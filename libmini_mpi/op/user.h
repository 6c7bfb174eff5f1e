/* Adapts a user-defined reduction function to the reduction kernel interface. */
#pragma once

#include "colls/reduction_op.h"

void reduce_with_user_function(void *out, const void *left, const void *right, int64_t count,
                               const struct reduction_op *self);

struct datatype;
struct op;

/* Calls op->call through callback_run. `cleanup` runs if the function exits non-locally. */
void call_user_function(const struct op *op, void *in, void *inout, int count,
                        struct datatype *type, void (*cleanup)(void *));
